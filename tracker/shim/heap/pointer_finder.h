// Tells what a word of memory points at, and reads memory that may have such words.
#pragma once

#include <bitset>
#include <span>
#include <vector>

#include "tracker/shim/arch/linux.h"
#include "tracker/shim/heap/heap_map.h"
#include "tracker/shim/heap/memory_map.h"
#include "tracker/shim/heap/page_reader.h"
#include "tracker/shim/heap/raw_graph.h"

namespace vramtrace::heap {

struct Pointee {
  uintptr_t address = 0;    // Of its start. 0 if the word points at nothing that counts.
  HeapMap::Cell cell;       // A chunk's or an object's.
  NodeId target = kNoNode;  // Set for a block or a pool's handle, which is kAncestor.
};

class PointerFinder {
 public:
  PointerFinder(const MemoryMap& memory, const HeapMap& heap, const RawGraph& graph);

  // Most pointers are to code and vtables. One load rules those out.
  bool MayPoint(uint64_t word) const {
    return arch::IsUserAddress(word) && has_pointees_[(word >> kRegionBits) % kRegions];
  }

  Pointee Find(uint64_t word) const;

  // Goes through `range`, leaving out pages that were never written. `visit(at, words, count)` must
  // deal with at least `count` of the words from `at`, and return how many it did. It gets
  // kLookahead more where there are any. Returns whether all of the range could be read.
  static constexpr size_t kLookahead = 3;
  template <class Visit>
  bool Read(Range range, const Visit& visit) {
    const bool is_large = range.end - range.begin > PageReader::kWords * 8;
    bool is_whole = true;
    for (uintptr_t at = (range.begin + 7) & ~uintptr_t{7}; at + 8 <= range.end;) {
      if (is_large) at = pages_.FirstUsed({at, range.end});
      const size_t wanted = (range.end - at) / 8;
      if (wanted == 0) break;
      const std::span<const uint64_t> words = reader_.Read(at, wanted);
      const bool has_more = words.size() < wanted && words.size() > kLookahead;
      is_whole &= !words.empty();
      at += words.empty() ? arch::kPageBytes - at % arch::kPageBytes
                          : 8 * visit(at, words, words.size() - (has_more ? kLookahead : 0));
    }
    return is_whole;
  }

 private:
  static constexpr int kRegionBits = 20;
  static constexpr size_t kRegions = 1 << 17;

  void AddPointeeRange(Range range);

  const HeapMap& heap_;
  const RawGraph& graph_;
  PageReader reader_;
  UsedPages pages_;
  std::bitset<kRegions> has_pointees_;  // By a hash of the address.
  std::vector<Range> blocks_;
};

}  // namespace vramtrace::heap
