// Turns the words of memory that hold the address of a node into edges.
#pragma once

#include <bitset>
#include <span>
#include <unordered_set>

#include "tracker/snapshot/glibc_heap.h"
#include "tracker/snapshot/raw_graph.h"
#include "tracker/snapshot/rtti.h"
#include "tracker/snapshot/window.h"

namespace vramtrace::snapshot {

class Scanner {
 public:
  // Marks the chunks that must not be scanned: tensors' data, and Python's own memory.
  Scanner(const MemoryMap& map, RawGraph& graph, GlibcHeap& heap, Rtti& rtti);

  void Scan(const Region& region);

  // Adds `edge`, with its target filled in, if `word` points into a node.
  void ScanWord(uint64_t word, RawEdge edge, bool to_python_only);

  // Scans every chunk. Call it last, since the roots lead to the mapped ones.
  void ScanChunks();

  // Most pointers are to code and vtables. One load rules those out.
  bool MayBeTarget(uint64_t word) const {
    return word >> 47 == 0 && has_targets_[(word >> kRegionBits) % kRegions];
  }

 private:
  static constexpr int kRegionBits = 20;
  static constexpr size_t kRegions = 1 << 17;

  struct Target {
    NodeId node = kNoNode;
    uintptr_t address = 0;
    uint32_t OffsetOf(uint64_t word) const {
      return std::min<uint64_t>(word - address, UINT32_MAX);
    }
  };

  void ExpectTargets(Range range);
  Target Resolve(uint64_t word, bool to_python_only);
  Target FindBlock(uintptr_t address) const;
  // Scans the first `count` of the words, which are from `at`. Returns how many it has dealt with.
  size_t ScanWords(const Region& region, uintptr_t at, std::span<const uint64_t> words,
                   size_t count);
  bool IsVector(std::span<const uint64_t> words, const RawEdge& edge) const;
  bool StartsWithCounts(const RawNode& chunk) const;
  void ScanChunk(NodeId id, Range range);
  bool HasPointerInSamples(Range range);

  RawGraph& graph_;
  GlibcHeap& heap_;
  Rtti& rtti_;
  Window window_;
  std::bitset<kRegions> has_targets_;  // By a hash of the address.
  std::vector<Range> blocks_;
  const NodeId first_mapped_;
  // The interpreter's states lie inside one another, and inside its globals.
  std::unordered_set<uintptr_t> python_words_;
  size_t large_bytes_ = 0;
};

}  // namespace vramtrace::snapshot
