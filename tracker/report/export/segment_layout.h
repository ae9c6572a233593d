// One device's history as PyTorch's allocator would tell it, with every block inside a segment.
// A block that has none, such as a CPU tensor or another allocator's, gets a segment of its own.
//
// It stops before the frees that follow both the last fold and the last allocation. They are the
// program's exit, which would take the leak out of the segments.
#pragma once

#include <functional>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "tracker/read/trace/trace.h"

namespace vramtrace::exports {

struct LaidSegment {
  format::Block segment;
  uint64_t page = 0;  // If it is expandable, the least that was mapped in it at once.
  std::vector<format::Block> blocks;  // In order of address. None overlaps another.
};

class SegmentLayout {
 public:
  // `action` is one of PyTorch's. For an "oom", the block's address is what was free.
  using Emit = std::function<void(const char* action, const format::Block& block, uint64_t time)>;

  SegmentLayout(const trace::Outline& outline, Emit emit);

  void OnEvent(const trace::Event& event);
  void OnOom(const format::Oom& oom);

  // What is live at the end. Neighbouring pages of an expandable segment are one.
  std::vector<LaidSegment> Finish();

 private:
  struct Placed {
    format::Block block;
    bool has_own_segment = false;
  };

  void BeginEvents();
  bool IsInSegments(const format::Block& block) const;
  void Allocate(format::Block block);
  void Free(const format::Block& block, uint64_t time);
  void CatchUp();

  uint64_t events_begin_;
  uint64_t folds_end_;
  Emit emit_;
  bool has_begun_ = false;
  std::vector<format::Block> inherited_;
  std::vector<std::pair<format::Block, uint64_t>> held_frees_;
  absl::btree_map<uint64_t, format::Block> segments_;  // By address.
  absl::flat_hash_map<uint64_t, Placed> blocks_;       // By id.
};

}  // namespace vramtrace::exports
