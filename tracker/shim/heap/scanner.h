// Turns the words of memory that hold the address of a node into edges.
#pragma once

#include <span>
#include <unordered_set>

#include "tracker/shim/heap/pointer_finder.h"
#include "tracker/shim/heap/raw_graph.h"
#include "tracker/shim/heap/rtti.h"

namespace vramtrace::heap {

class Scanner {
 public:
  // Makes a node of each chunk that is an ancestor of a block.
  Scanner(const HeapMap& heap, PointerFinder& finder, RawGraph& graph, Rtti& rtti);

  void Scan(const Region& region);

  // Adds `edge`, with its target filled in, if `word` points into a node.
  void ScanWord(uint64_t word, RawEdge edge, bool to_python_only);

  void ScanChunks();

  bool MayBeTarget(uint64_t word) const { return finder_.MayPoint(word); }

 private:
  struct Target {
    NodeId node = kNoNode;
    uintptr_t address = 0;
    uint32_t OffsetOf(uint64_t word) const {
      return std::min<uint64_t>(word - address, UINT32_MAX);
    }
  };

  Target Resolve(uint64_t word, bool to_python_only) const;
  // Scans the first `count` of the words, which are from `at`. Returns how many it has dealt with.
  size_t ScanWords(const Region& region, uintptr_t at, std::span<const uint64_t> words,
                   size_t count);
  bool IsVector(std::span<const uint64_t> words, const RawEdge& edge) const;
  bool StartsWithCounts(const RawNode& chunk) const;

  const HeapMap& heap_;
  PointerFinder& finder_;
  RawGraph& graph_;
  Rtti& rtti_;
  NodesByAddress chunks_;
  const NodeId first_chunk_;
  NodeId end_chunk_ = 0;
  // Addresses already scanned, since thread states, interpreter state and globals overlap.
  std::unordered_set<uintptr_t> python_words_;
};

}  // namespace vramtrace::heap
