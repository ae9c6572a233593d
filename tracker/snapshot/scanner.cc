#include "tracker/snapshot/scanner.h"

#include <algorithm>

namespace vramtrace::snapshot {
namespace {

using format::Evidence;
using format::NodeKind;

constexpr uintptr_t kLowestAddress = 1 << 20;
constexpr uintptr_t kHighestAddress = uintptr_t{1} << 47;

// A larger chunk is scanned only if samples of it hold a pointer: most are arrays of numbers.
constexpr size_t kLargestAlwaysScanned = 1 << 20;
constexpr size_t kSamples = 16;
constexpr size_t kSampleWords = 256;

bool MayBeAddress(uint64_t word) {
  return word - kLowestAddress < kHighestAddress - kLowestAddress;
}

}  // namespace

Scanner::Scanner(RawGraph& graph, GlibcHeap& heap) : graph_(graph), heap_(heap) {
  const auto make_opaque = [&](uintptr_t address) {
    const NodeId chunk = heap_.Find(address);
    if (chunk != kNoNode) graph_.nodes[chunk].is_opaque = true;
    return chunk;
  };
  for (const uintptr_t address : graph_.opaque_data) make_opaque(address);
  for (NodeId id = 0; id < graph_.nodes.size(); ++id) {
    RawNode& node = graph_.nodes[id];
    if (id < graph_.block_count) {
      blocks_.push_back({node.address, node.address + node.size});
      block_in_chunk_[make_opaque(node.address)] = id;
    } else if (node.kind == NodeKind::kPython || node.kind == NodeKind::kPythonRoot) {
      make_opaque(node.address);
    } else if (node.kind == NodeKind::kNative) {
      const std::vector<uintptr_t>& types = graph_.opaque_types;
      node.is_opaque |= std::find(types.begin(), types.end(), node.second) != types.end();
    }
  }
}

NodeId Scanner::FindBlock(uintptr_t address) const {
  const auto after = std::partition_point(blocks_.begin(), blocks_.end(),
                                          [&](const Range& b) { return b.begin <= address; });
  return after != blocks_.begin() && after[-1].Contains(address) ? after - blocks_.begin() - 1
                                                                 : kNoNode;
}

NodeId Scanner::Resolve(uint64_t word, bool to_python_only) {
  // Older versions of LibTorch keep a flag in the low bit of a tensor's Python object.
  if (word % 8 <= 1) {
    const NodeId object = graph_.held_unseen.Find(word & ~uint64_t{1});
    if (object != kNoNode) return object;
  }
  if (to_python_only) return kNoNode;
  if (!heap_.InArena(word)) {
    NodeId node = FindBlock(word);
    if (node == kNoNode) node = graph_.targets.Find(word);
    return node != kNoNode ? node : heap_.FindMapped(word);
  }
  const NodeId chunk = heap_.Find(word);
  if (chunk == kNoNode)
    return graph_.targets.Find(word);  // A handle is one of the driver's chunks.
  if (!graph_.nodes[chunk].is_opaque) return word % 8 == 0 ? chunk : kNoNode;
  return block_in_chunk_.contains(chunk) ? FindBlock(word) : kNoNode;
}

void Scanner::ScanWord(uint64_t word, RawEdge edge, bool to_python_only) {
  if (!MayBeAddress(word) || (edge.to = Resolve(word, to_python_only)) == kNoNode) return;
  edge.target_offset = std::min<uint64_t>(word - graph_.nodes[edge.to].address, UINT32_MAX);
  graph_.edges.push_back(edge);
}

// Whether the words are a vector's begin, end and capacity, with `target` as its storage.
bool Scanner::IsVector(std::span<const uint64_t> words, const RawNode& target) const {
  if (words.size() < 3 || target.kind != NodeKind::kNative || words[0] != target.address) {
    return false;
  }
  const uintptr_t end = target.address + target.size;
  const size_t slack = heap_.InArena(target.address) ? 32 : 4096;
  if (words[1] < words[0] || words[2] < words[1] || words[2] == words[0] || words[2] > end ||
      end - words[2] > slack) {
    return false;
  }
  // A deque's cursor at the start of a page looks like an empty vector. Its next word leads back.
  return words[0] != words[1] || words.size() < 4 || SafeLoad<uint64_t>(words[3]) != words[0];
}

void Scanner::Scan(const Region& region) {
  constexpr size_t kLookahead = 3;
  const NodeKind kind = graph_.nodes[region.node].kind;
  // A stack is full of vectors that are gone, so theirs say nothing of the storage's length.
  const bool trusts_vectors = kind != NodeKind::kNativeFrame;
  for (uintptr_t at = (region.range.begin + 7) & ~uintptr_t{7}; at + 8 <= region.range.end;) {
    const size_t wanted = (region.range.end - at) / 8;
    const std::span<const uint64_t> words = window_.Read(at, wanted);
    if (words.empty()) return;
    const size_t count = words.size() == Window::kWords ? words.size() - kLookahead : words.size();
    size_t i = 0;
    for (; i < count; ++i) {
      if (!MayBeAddress(words[i])) continue;
      const size_t edges_before = graph_.edges.size();
      const auto offset = static_cast<uint32_t>(at + i * 8 - region.base);
      ScanWord(words[i], {.from = region.node, .offset = offset, .evidence = region.evidence},
               region.to_python_only);
      if (graph_.edges.size() == edges_before || !trusts_vectors) continue;
      RawEdge& edge = graph_.edges.back();
      RawNode& target = graph_.nodes[edge.to];
      if (!IsVector(words.subspan(i), target)) continue;
      const auto used =
          static_cast<uint32_t>(std::min<uint64_t>(words[i + 1] - words[i], INT32_MAX));
      target.used = target.used == UINT32_MAX ? used : std::max(target.used, used);
      edge.evidence = Evidence::kExact;
      i += 2;
    }
    at += i * 8;
  }
}

bool Scanner::LooksLikeData(const RawNode& chunk) {
  if (chunk.size <= kLargestAlwaysScanned) return false;
  for (size_t sample = 0; sample < kSamples; ++sample) {
    const uintptr_t at = chunk.address + chunk.size / 8 / kSamples * sample * 8;
    for (const uint64_t word : window_.Read(at, kSampleWords)) {
      const NodeId node = MayBeAddress(word) ? Resolve(word, false) : kNoNode;
      if (node != kNoNode && graph_.nodes[node].address == word) return false;
    }
  }
  return true;
}

void Scanner::ScanChunks() {
  for (NodeId id = 0; id < graph_.nodes.size(); ++id) {
    const RawNode& chunk = graph_.nodes[id];
    if (chunk.kind != NodeKind::kNative || chunk.is_opaque || LooksLikeData(chunk)) continue;
    Scan({id, {chunk.address, chunk.address + chunk.size}, chunk.address});
  }
}

}  // namespace vramtrace::snapshot
