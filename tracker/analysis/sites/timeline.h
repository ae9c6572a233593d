// One device's memory over a trace: its level, its peak, and the blocks that are live at a moment.
#pragma once

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "tracker/analysis/sites/imported.h"
#include "tracker/analysis/sites/sites.h"

namespace vramtrace::analysis {

struct MemoryLevel {
  void Apply(const trace::Event& event);

  uint64_t events = 0;  // So far, segments' too. A moment is known by this count.
  uint64_t live = 0;
  uint64_t reserved = 0;
  bool has_segments = false;  // It had one at some time.
  uint64_t peak = 0;
  uint64_t peak_event = 0;  // The first moment with that much.
  uint64_t peak_time = 0;
  uint64_t peak_reserved = 0;
};

class LiveBlocks {
 public:
  void Apply(const trace::Event& event);
  std::vector<format::Block> OldestFirst() const;  // Segments too.

 private:
  absl::flat_hash_map<uint64_t, format::Block> by_id_;
};

// After so many of the device's events, or by default at the end.
absl::StatusOr<std::vector<format::Block>> LiveAfter(trace::Trace& trace, format::Device device,
                                                     uint64_t events = UINT64_MAX);

// It leaves `events` to the caller.
absl::StatusOr<ImportedTimeline> TimelineOf(Sites& sites, format::Device device);

}  // namespace vramtrace::analysis
