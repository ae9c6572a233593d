#include "tracker/shim/heap/pointer_finder.h"

#include <algorithm>

namespace vramtrace::heap {

PointerFinder::PointerFinder(const MemoryMap& memory, const HeapMap& heap, const RawGraph& graph)
    : heap_(heap), graph_(graph) {
  for (const Mapping& mapping : memory.mappings()) {
    if (mapping.is_anonymous) AddPointeeRange(mapping.range);
  }
  for (NodeId id = 0; id < graph.target_count; ++id) {
    const RawNode& node = graph.nodes[id];
    AddPointeeRange({node.address, node.address + node.size});
    if (id < graph.block_count) blocks_.push_back({node.address, node.address + node.size});
  }
}

void PointerFinder::AddPointeeRange(Range range) {
  const size_t first = range.begin >> kRegionBits;
  for (size_t region = first; region <= range.end >> kRegionBits && region < first + kRegions;
       ++region) {
    has_pointees_[region % kRegions] = true;
  }
}

Pointee PointerFinder::Find(uint64_t word) const {
  if (!MayPoint(word)) return {};
  // Older versions of LibTorch keep a flag in the low bit of a tensor's Python object.
  if (word % 16 <= 1) {
    const HeapMap::Cell cell = heap_.At(word);
    if (cell.kind == HeapMap::Kind::kObject) return {word & ~uint64_t{1}, cell};
  }
  if (const uintptr_t chunk = heap_.ChunkAround(word))
    return word % 8 == 0 ? Pointee{chunk, heap_.At(chunk)} : Pointee{};
  constexpr HeapMap::Cell kTarget = {.state = HeapMap::State::kAncestor};
  const auto after = std::partition_point(blocks_.begin(), blocks_.end(),
                                          [&](const Range& b) { return b.begin <= word; });
  if (after != blocks_.begin() && after[-1].Contains(word))
    return {after[-1].begin, kTarget, static_cast<NodeId>(after - blocks_.begin() - 1)};
  const NodeId handle = graph_.targets.Find(word);
  return handle != kNoNode ? Pointee{word, kTarget, handle} : Pointee{};
}

}  // namespace vramtrace::heap
