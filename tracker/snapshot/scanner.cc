#include "tracker/snapshot/scanner.h"

#include <algorithm>

#include "tracker/snapshot/malloc_facts.h"

namespace vramtrace::snapshot {
namespace {

using format::Evidence;
using format::NodeKind;

// Large chunks are mostly arrays of numbers. Once they add up to the budget, the rest are scanned
// only if samples of them hold a pointer.
constexpr size_t kLargeChunk = 1 << 20;
constexpr size_t kLargeChunkBudget = 512 << 20;
constexpr size_t kSamples = 16;
constexpr size_t kSampleWords = 256;

}  // namespace

Scanner::Scanner(const MemoryMap& map, RawGraph& graph, GlibcHeap& heap, Rtti& rtti)
    : graph_(graph), heap_(heap), rtti_(rtti), first_mapped_(graph.nodes.size()) {
  const auto make_opaque = [&](uintptr_t address) {
    if (GlibcHeap::Extent* chunk = heap_.Find(address)) chunk->is_opaque = true;
  };
  for (const Mapping& mapping : map.mappings()) {
    if (mapping.is_anonymous) ExpectTargets(mapping.range);
  }
  for (const uintptr_t address : graph_.opaque_data) make_opaque(address);
  for (NodeId id = 0; id < graph_.nodes.size() && graph_.nodes[id].kind != NodeKind::kNative;
       ++id) {
    const RawNode& node = graph_.nodes[id];
    if (id < graph_.target_count) ExpectTargets({node.address, node.address + node.size});
    if (id < graph_.block_count) blocks_.push_back({node.address, node.address + node.size});
    make_opaque(node.address);  // CPU tensors and large Python objects come from malloc.
  }
}

void Scanner::ExpectTargets(Range range) {
  const size_t first = range.begin >> kRegionBits;
  for (size_t region = first; region <= range.end >> kRegionBits && region < first + kRegions;
       ++region) {
    has_targets_[region % kRegions] = true;
  }
}

Scanner::Target Scanner::FindBlock(uintptr_t address) const {
  const auto after = std::partition_point(blocks_.begin(), blocks_.end(),
                                          [&](const Range& b) { return b.begin <= address; });
  if (after == blocks_.begin() || !after[-1].Contains(address)) return {};
  return {static_cast<NodeId>(after - blocks_.begin() - 1), after[-1].begin};
}

Scanner::Target Scanner::Resolve(uint64_t word, bool to_python_only) {
  const GlibcHeap::Extent* chunk = heap_.Find(word);
  if (chunk != nullptr && !chunk->is_opaque) {
    return word % 8 == 0 && !to_python_only ? Target{chunk->node, chunk->begin} : Target{};
  }
  // Older versions of LibTorch keep a flag in the low bit of a tensor's Python object.
  const uintptr_t object = word & ~uint64_t{1};
  if (const NodeId node = object % 8 == 0 ? graph_.held_unseen.Find(object) : kNoNode;
      node != kNoNode) {
    return {node, object};
  }
  if (to_python_only) return {};
  if (const Target block = FindBlock(word); block.node != kNoNode) return block;
  if (const NodeId handle = graph_.targets.Find(word); handle != kNoNode) return {handle, word};
  const NodeId mapped = heap_.InArena(word) ? kNoNode : heap_.FindMapped(word);
  return mapped != kNoNode ? Target{mapped, graph_.nodes[mapped].address} : Target{};
}

void Scanner::ScanWord(uint64_t word, RawEdge edge, bool to_python_only) {
  const Target target = MayBeTarget(word) ? Resolve(word, to_python_only) : Target{};
  if (target.node == kNoNode) return;
  edge.to = target.node;
  edge.target_offset = target.OffsetOf(word);
  graph_.edges.push_back(edge);
}

bool Scanner::StartsWithCounts(const RawNode& chunk) const {
  // Two counts under 2^24 each, and a flag. Most second words are pointers, which fail this.
  constexpr uint64_t kAboveCounts = 0x7f000000ff000000;
  const bool may_be_counts = chunk.second != 0 && (chunk.second & kAboveCounts) == 0;
  const DynamicType* type = may_be_counts ? rtti_.TypeOf(chunk.first) : nullptr;
  return type != nullptr &&
         (type->node_class == format::NodeClass::kControlBlock || type->counted_base == 0);
}

// Whether the words are a vector's begin, end and capacity, with the edge's target as its storage.
bool Scanner::IsVector(std::span<const uint64_t> words, const RawEdge& edge) const {
  if (words.size() < 3 || edge.target_offset != 0 || words[1] < words[0] || words[2] < words[1] ||
      words[2] == words[0]) {
    return false;
  }
  const RawNode& target = graph_.nodes[edge.to];
  const uintptr_t end = target.address + target.size;
  const size_t slack = edge.to < first_mapped_ ? 32 : 4096;
  if (target.kind != NodeKind::kNative || words[2] > end || end - words[2] > slack) return false;
  if (StartsWithCounts(target)) return false;  // The vector is gone, and its storage reused.
  // A deque's cursor at the start of a page looks like an empty vector. Its next word leads back.
  return words[0] != words[1] || words.size() < 4 || !MayBeTarget(words[3]) ||
         SafeLoad<uint64_t>(words[3]) != words[0];
}

size_t Scanner::ScanWords(const Region& region, uintptr_t at, std::span<const uint64_t> words,
                          size_t count) {
  // A stack is full of vectors that are gone, so theirs say nothing of the storage's length.
  // So is a chunk that was never cleared.
  const bool trusts_vectors = graph_.nodes[region.node].kind != NodeKind::kNativeFrame &&
                              !(is_heap_old && region.evidence == Evidence::kLeftover);
  size_t i = 0;
  for (; i < count; ++i) {
    if (!MayBeTarget(words[i])) continue;
    // A short string points into its own chunk.
    if (words[i] > region.range.begin && words[i] < region.range.end && !region.to_python_only)
      continue;
    const Target target = Resolve(words[i], region.to_python_only);
    const uintptr_t address = at + i * 8;
    if (target.node == kNoNode || (region.to_python_only && !python_words_.insert(address).second))
      continue;
    graph_.edges.push_back({region.node, target.node, static_cast<uint32_t>(address - region.base),
                            target.OffsetOf(words[i]), region.evidence});
    RawEdge& edge = graph_.edges.back();
    if (!trusts_vectors || !IsVector(words.subspan(i), edge)) continue;
    uint32_t& used = graph_.nodes[edge.to].used;
    const auto length =
        static_cast<uint32_t>(std::min<uint64_t>(words[i + 1] - words[i], INT32_MAX));
    used = used == UINT32_MAX ? length : std::max(used, length);
    edge.evidence = Evidence::kExact;
    i += 2;
  }
  return i;
}

void Scanner::Scan(const Region& region) {
  constexpr size_t kLookahead = 3;
  for (uintptr_t at = (region.range.begin + 7) & ~uintptr_t{7}; at + 8 <= region.range.end;) {
    const size_t wanted = (region.range.end - at) / 8;
    const std::span<const uint64_t> words =
        region.is_object ? std::span(reinterpret_cast<const uint64_t*>(at), wanted)
                         : window_.Read(at, wanted);
    if (words.empty()) return;
    const bool has_more = words.size() < wanted && words.size() > kLookahead;
    at += 8 * ScanWords(region, at, words, has_more ? words.size() - kLookahead : words.size());
  }
}

bool Scanner::HasPointerInSamples(Range range) {
  for (size_t sample = 0; sample < kSamples; ++sample) {
    const uintptr_t at = range.begin + (range.end - range.begin) / 8 / kSamples * sample * 8;
    for (const uint64_t word : window_.Read(at, kSampleWords)) {
      if (MayBeTarget(word) && Resolve(word, false).address == word) return true;
    }
  }
  return false;
}

void Scanner::ScanChunk(NodeId id, Range range) {
  // An object that only weak pointers keep has been destroyed, and its pointers dangle.
  const RawNode& chunk = graph_.nodes[id];
  if (static_cast<uint32_t>(chunk.second) == 0 && StartsWithCounts(chunk)) return;
  const size_t size = range.end - range.begin;
  if (size > kLargeChunk && large_bytes_ + size <= kLargeChunkBudget) {
    large_bytes_ += size;
  } else if (size > kLargeChunk && !HasPointerInSamples(range)) {
    graph_.has_skipped_chunks = true;
    return;
  }
  // In an old heap, only a constructor is known to have written over what was there before.
  const bool is_written = !is_heap_old || rtti_.TypeOf(chunk.first) != nullptr;
  const bool is_clean = (size <= kLargestCleared && is_written) || id >= first_mapped_;
  Scan({id, range, range.begin, is_clean ? Evidence::kScanned : Evidence::kLeftover});
}

void Scanner::ScanChunks() {
  heap_.ForEachChunk([&](const GlibcHeap::Extent& chunk) {
    if (!chunk.is_opaque) ScanChunk(chunk.node, {chunk.begin, chunk.begin + chunk.size});
  });
  for (NodeId id = first_mapped_; id < graph_.nodes.size(); ++id) {
    const RawNode& chunk = graph_.nodes[id];
    if (chunk.kind == NodeKind::kNative) ScanChunk(id, {chunk.address, chunk.address + chunk.size});
  }
}

}  // namespace vramtrace::snapshot
