// Segments that do not overlap. An expandable one grows and shrinks by any part.
#pragma once

#include <cstdint>
#include <utility>

#include "absl/container/btree_map.h"
#include "tracker/read/torch_snapshot/history.h"

namespace vramtrace::torch_snapshot {

class SegmentMap {
 public:
  struct Entry {
    Life life;
    uint32_t index = 0;  // Among the history's lives.
  };

  // Takes the range out. `remove` gets each segment that it touches, and `add` what is left of it.
  template <class Remove, class Add>
  void Clear(uint64_t begin, uint64_t size, const Remove& remove, const Add& add) {
    const uint64_t end = begin + size;
    for (auto found = by_end_.upper_bound(begin);
         size != 0 && found != by_end_.end() && found->second.life.address < end;
         found = by_end_.upper_bound(begin)) {
      const uint64_t old_end = found->first;
      const Entry entry = found->second;
      by_end_.erase(found);
      remove(entry);
      for (const auto& [from, to] : {std::pair(entry.life.address, begin), {end, old_end}}) {
        Life rest = entry.life;
        rest.address = from;
        rest.size = to - from;
        if (from < to) add(rest);
      }
    }
  }

  void Insert(const Life& life, uint32_t index) {
    by_end_[life.address + life.size] = {life, index};
  }

  const Life* At(uint64_t address) const {
    const auto found = by_end_.upper_bound(address);
    return found != by_end_.end() && found->second.life.address <= address ? &found->second.life
                                                                           : nullptr;
  }

  const absl::btree_map<uint64_t, Entry>& all() const { return by_end_; }

 private:
  absl::btree_map<uint64_t, Entry> by_end_;
};

}  // namespace vramtrace::torch_snapshot
