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

  // False if an arena could not be walked to its end.
  bool is_whole() const { return is_whole_; }

  bool InArena(uintptr_t address) const { return ArenaOf(address) != nullptr; }

  // The arena's chunk that contains `address`, or kNoNode.
  NodeId Find(uintptr_t address) const;

  // The chunk with a mapping of its own that starts at `address`, or kNoNode. glibc keeps no list
  // of these, so each becomes a node as the first pointer to it is met.
  NodeId FindMapped(uintptr_t address);

 private:
  static constexpr size_t kBucketBytes = 1024;

  struct Extent {
    uintptr_t begin;
    uintptr_t end;
  };

  struct Arena {
    Range range;
    NodeId first_node = 0;
    std::vector<Extent> chunks;
    std::vector<uint32_t> buckets;  // For each, the first chunk that ends after its start.
  };

  const Arena* ArenaOf(uintptr_t address) const;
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
