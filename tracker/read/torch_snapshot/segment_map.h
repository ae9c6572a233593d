// Segments that do not overlap. An expandable one grows and shrinks by any part.
#pragma once

#include <cstdint>
#include <utility>

#include "absl/container/btree_map.h"
#include "tracker/common/format/records.h"

namespace vramtrace::torch_snapshot {

class SegmentMap {
 public:
  struct Entry {
    format::Block allocation;
    uint32_t index = 0;  // Among the history's allocations.
  };

  // Takes the range out. `remove` gets each segment that it touches, and `add` what is left of it.
  template <class Remove, class Add>
  void Clear(uint64_t begin, uint64_t size, const Remove& remove, const Add& add) {
    const uint64_t end = begin + size;
    for (auto found = by_end_.upper_bound(begin);
         size != 0 && found != by_end_.end() && found->second.allocation.address < end;
         found = by_end_.upper_bound(begin)) {
      const uint64_t old_end = found->first;
      const Entry entry = found->second;
      by_end_.erase(found);
      remove(entry);
      for (const auto& [from, to] : {std::pair(entry.allocation.address, begin), {end, old_end}}) {
        format::Block rest = entry.allocation;
        rest.address = from;
        rest.size = to - from;
        if (from < to) add(rest);
      }
    }
  }

  void Insert(const format::Block& allocation, uint32_t index) {
    by_end_[allocation.address + allocation.size] = {allocation, index};
  }

  const format::Block* At(uint64_t address) const {
    const auto found = by_end_.upper_bound(address);
    return found != by_end_.end() && found->second.allocation.address <= address
               ? &found->second.allocation
               : nullptr;
  }

  const absl::btree_map<uint64_t, Entry>& all() const { return by_end_; }

 private:
  absl::btree_map<uint64_t, Entry> by_end_;
};

}  // namespace vramtrace::torch_snapshot
