// Turns the words of memory that hold the address of a node into edges.
#pragma once

#include <span>

#include "tracker/snapshot/glibc_heap.h"
#include "tracker/snapshot/raw_graph.h"
#include "tracker/snapshot/window.h"

namespace vramtrace::snapshot {

class Scanner {
 public:
  // Marks the chunks that must not be scanned: tensors' data, and Python's objects.
  Scanner(RawGraph& graph, GlibcHeap& heap);

  void Scan(const Region& region);

  // Adds `edge`, with its target filled in, if `word` points into a node.
  void ScanWord(uint64_t word, RawEdge edge, bool to_python_only);

  // Scans every chunk. Call it last, since the roots lead to the mapped ones.
  void ScanChunks();

 private:
  NodeId Resolve(uint64_t word, bool to_python_only);
  NodeId FindBlock(uintptr_t address) const;
  bool IsVector(std::span<const uint64_t> words, const RawNode& target) const;
  bool LooksLikeData(const RawNode& chunk);

  RawGraph& graph_;
  GlibcHeap& heap_;
  Window window_;
  std::vector<Range> blocks_;
  std::unordered_map<NodeId, NodeId> block_in_chunk_;  // CPU tensors come from malloc.
};

}  // namespace vramtrace::snapshot
