#include "tracker/shim/heap/scanner.h"

#include <algorithm>
#include <array>

#include "tracker/shim/arch/linux.h"
#include "tracker/shim/heap/malloc_facts.h"
#include "tracker/shim/runtime/safe_read.h"

namespace vramtrace::heap {
namespace {

using format::Evidence;
using format::NodeKind;
using Source = HeapMap::Source;

}  // namespace

Scanner::Scanner(const HeapMap& heap, PointerFinder& finder, RawGraph& graph, Rtti& rtti)
    : heap_(heap), finder_(finder), graph_(graph), rtti_(rtti), first_chunk_(graph.nodes.size()) {
  heap.ForEach(HeapMap::Kind::kChunk, HeapMap::State::kAncestor, [&](uintptr_t chunk) {
    const auto head = SafeLoad<std::array<uint64_t, 2>>(chunk).value_or(std::array<uint64_t, 2>{});
    RawNode node{chunk, heap.RangeOf(chunk).end - chunk, head[0], head[1]};
    node.is_unclaimed = heap.SourceOf(chunk) == Source::kUnclaimed;
    if (node.is_unclaimed) node.first = node.second = 0;  // It is no object.
    chunks_.Add(chunk, graph.Add(node));
  });
  end_chunk_ = graph.nodes.size();
}

Scanner::Target Scanner::Resolve(uint64_t word, bool to_python_only) const {
  const Pointee pointee = finder_.Find(word);
  if (pointee.cell.state != HeapMap::State::kAncestor) return {};
  if (pointee.cell.kind == HeapMap::Kind::kObject)
    return {graph_.with_unexplained_references.Find(pointee.address), pointee.address};
  if (to_python_only) return {};
  return {pointee.target != kNoNode ? pointee.target : chunks_.Find(pointee.address),
          pointee.address};
}

void Scanner::ScanWord(uint64_t word, RawEdge edge, bool to_python_only) {
  const Target target = Resolve(word, to_python_only);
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
  // What malloc may add to a request: its rounding, and a page more for a mapped chunk.
  constexpr size_t kRounding = 32;
  const bool is_mapped = heap_.SourceOf(target.address) == Source::kMapped;
  const size_t slack = kRounding + (is_mapped ? arch::kPageBytes : 0);
  if (target.kind != NodeKind::kNative || words[2] > end || end - words[2] > slack) return false;
  if (StartsWithCounts(target)) return false;  // The vector is gone, and its storage reused.
  // A deque's cursor at the start of a page looks like an empty vector. Its next word leads back.
  return words[0] != words[1] || words.size() < 4 || !MayBeTarget(words[3]) ||
         SafeLoad<uint64_t>(words[3]) != words[0];
}

size_t Scanner::ScanWords(const Region& region, uintptr_t at, std::span<const uint64_t> words,
                          size_t count) {
  // Stacks and uncleared chunks are full of dead vectors, whose sizes say nothing of the storage.
  const bool trusts_vectors = graph_.nodes[region.node].kind != NodeKind::kNativeFrame &&
                              !graph_.nodes[region.node].is_unclaimed &&
                              !(is_attached_late && region.evidence == Evidence::kLeftover);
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
  finder_.Read(region.range, [&](uintptr_t at, std::span<const uint64_t> words, size_t count) {
    return ScanWords(region, at, words, count);
  });
}

void Scanner::ScanChunks() {
  for (NodeId id = first_chunk_; id < end_chunk_; ++id) {
    const RawNode& chunk = graph_.nodes[id];
    // An object that only weak pointers keep has been destroyed, and its pointers dangle.
    if (static_cast<uint32_t>(chunk.second) == 0 && StartsWithCounts(chunk)) continue;
    // After a late attach, only an object with a vtable is known to have overwritten stale words.
    const bool is_written =
        (!is_attached_late && !chunk.is_unclaimed) || rtti_.TypeOf(chunk.first) != nullptr;
    const bool is_clean = (chunk.size <= kLargestCleared && is_written) ||
                          heap_.SourceOf(chunk.address) == Source::kMapped;
    Scan({id,
          {chunk.address, chunk.address + chunk.size},
          chunk.address,
          is_clean ? Evidence::kScanned : Evidence::kLeftover});
  }
}

}  // namespace vramtrace::heap
