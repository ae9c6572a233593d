// Finds which of many address ranges holds an address.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

namespace vramtrace::symbols {

template <class Value>
class RangeMap {
 public:
  struct Range {
    uint64_t begin;
    uint64_t end;
    Value value;
  };

  void Add(uint64_t begin, uint64_t end, Value value) {
    if (begin < end) ranges_.push_back({begin, end, std::move(value)});
  }

  // Call it once, between the last Add and the first Find.
  void Sort() {
    std::stable_sort(ranges_.begin(), ranges_.end(),
                     [](const Range& a, const Range& b) { return a.begin < b.begin; });
    reach_.reserve(ranges_.size());
    for (const Range& range : ranges_) {
      reach_.push_back(reach_.empty() ? range.end : std::max(reach_.back(), range.end));
    }
  }

  // Of ranges that overlap, the one that begins last wins, and then the one that was added first.
  const Range* Find(uint64_t address) const {
    size_t i = std::upper_bound(ranges_.begin(), ranges_.end(), address,
                                [](uint64_t a, const Range& range) { return a < range.begin; }) -
               ranges_.begin();
    const Range* found = nullptr;
    for (; i > 0 && address < reach_[i - 1]; --i) {
      const Range& range = ranges_[i - 1];
      if (found != nullptr && range.begin != found->begin) break;
      if (address < range.end) found = &range;
    }
    return found;
  }

 private:
  std::vector<Range> ranges_;
  std::vector<uint64_t> reach_;  // The greatest end so far.
};

}  // namespace vramtrace::symbols
