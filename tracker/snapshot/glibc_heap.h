// Finds the chunks that glibc's malloc has handed out, and makes each a node.
#pragma once

#include <vector>

#include "tracker/snapshot/memory_map.h"
#include "tracker/snapshot/raw_graph.h"
#include "tracker/snapshot/window.h"

namespace vramtrace::snapshot {

class GlibcHeap {
 public:
  // Walks every arena. Free chunks and the CUDA driver's are left out.
  GlibcHeap(const MemoryMap& map, RawGraph& graph);
  // With no arenas.
  struct Unwalked {};
  GlibcHeap(const MemoryMap& map, RawGraph& graph, Unwalked /*tag*/) : map_(map), graph_(graph) {}

  // False if an arena could not be walked to its end.
  bool is_whole() const { return is_whole_; }

  bool InArena(uintptr_t address) const { return ArenaOf(address) != nullptr; }

  // What a scan needs of a chunk, packed close.
  struct Extent {
    uintptr_t begin;
    uint32_t size : 31;      // No more than 2 GiB of a chunk counts.
    uint32_t is_opaque : 1;  // Not scanned, and no target: plain data, or Python's own memory.
    NodeId node;
  };

  // The arena's chunk that contains `address`, or null.
  Extent* Find(uintptr_t address);

  template <class Visit>
  void ForEachChunk(const Visit& visit) {
    for (Arena& arena : arenas_) {
      for (Extent& chunk : arena.chunks) visit(chunk);
    }
  }

  // The chunk with a mapping of its own that starts at `address`, or at new[]'s count before it, or
  // kNoNode. glibc keeps no list of these, so each becomes a node as the first pointer to it is
  // met.
  NodeId FindMapped(uintptr_t address);

 private:
  static constexpr size_t kBucketBytes = 512;

  struct Arena {
    Range range;

    std::vector<Extent> chunks;
    std::vector<uint32_t> buckets;  // For each, the first chunk that ends after its start.
  };

  const Arena* ArenaOf(uintptr_t address) const;
  NodeId MappedAt(uintptr_t address);
  bool Walk(Range range);
  void WalkThreadHeap(uintptr_t start);

  const MemoryMap& map_;
  RawGraph& graph_;
  Window window_;
  std::vector<Arena> arenas_;  // In order of address.
  std::unordered_map<uintptr_t, NodeId> mapped_;
  bool is_whole_ = true;
};

}  // namespace vramtrace::snapshot
