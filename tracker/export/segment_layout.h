// One device's history as PyTorch's allocator would tell it, with every block inside a segment.
// A block that has none, such as a CPU tensor or another allocator's, gets a segment of its own.
#pragma once

#include <functional>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "tracker/history/trace.h"

namespace vramtrace::exports {

struct LaidSegment {
  format::Block segment;
  uint64_t page = 0;  // If it is expandable, the least that was mapped in it at once.
  std::vector<format::Block> blocks;  // In order of address. None overlaps another.
};

class SegmentLayout final : public history::Observer {
 public:
  // `action` is one of PyTorch's. For an "oom", the block's address is what was free.
  using Tell = std::function<void(const char* action, const format::Block& block, uint64_t time)>;

  SegmentLayout(uint64_t events_begin, Tell tell)
      : events_begin_(events_begin), tell_(std::move(tell)) {}

  void OnAllocate(const format::Block& block) override;
  void OnFree(const format::Block& block, uint64_t time) override;
  void OnOom(const format::Oom& oom) override;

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

  uint64_t events_begin_;
  Tell tell_;
  bool has_begun_ = false;
  std::vector<format::Block> inherited_;
  absl::btree_map<uint64_t, format::Block> segments_;  // By address.
  absl::flat_hash_map<uint64_t, Placed> blocks_;       // By id.
};

}  // namespace vramtrace::exports
