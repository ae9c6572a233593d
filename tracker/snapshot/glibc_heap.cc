#include "tracker/snapshot/glibc_heap.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "tracker/snapshot/malloc_facts.h"

namespace vramtrace::snapshot {
namespace {

// The header, in the word before each chunk.
constexpr size_t kPreviousInUse = 1;
constexpr size_t kIsMapped = 2;
constexpr size_t ChunkBytes(size_t header) { return header & ~size_t{7}; }

constexpr size_t kPage = 4096;
constexpr size_t kSmallestChunk = 32;
constexpr size_t kLargestMapping = size_t{1} << 42;
constexpr size_t kThreadHeapAlignment = 64 << 20;

// The start of each heap of an arena other than the main one.
struct HeapInfo {
  uintptr_t arena;
  uintptr_t previous;
  size_t size;
  size_t writable_size;
};

}  // namespace

GlibcHeap::GlibcHeap(const MemoryMap& map, RawGraph& graph) : map_(map), graph_(graph) {
  bool has_main_heap = false;
  for (const Mapping& mapping : map.mappings()) {
    if (mapping.is_main_heap) {
      has_main_heap = true;
      const Range range{mapping.range.begin, std::min(mapping.range.end, AddressOf(sbrk(0)))};
      // A thread that was already inside malloc may have been splitting a chunk.
      is_whole_ &= Walk(range) || (usleep(1000), Walk(range));
    } else if (mapping.is_anonymous) {
      for (uintptr_t start =
               (mapping.range.begin + kThreadHeapAlignment - 1) & -kThreadHeapAlignment;
           start < mapping.range.end; start += kThreadHeapAlignment) {
        WalkThreadHeap(start);
      }
    }
  }
  is_whole_ &= has_main_heap;
}

void GlibcHeap::WalkThreadHeap(uintptr_t start) {
  const std::optional<HeapInfo> info = SafeLoad<HeapInfo>(start);
  if (!info) return;
  const size_t info_bytes =
      info->arena % kThreadHeapAlignment;  // An arena follows its first heap's.
  if (info->arena < kThreadHeapAlignment || info_bytes < sizeof(HeapInfo) || info_bytes > 64 ||
      info->previous % kThreadHeapAlignment != 0 || info->size % kPage != 0 || info->size == 0 ||
      info->size > info->writable_size || info->writable_size > kThreadHeapAlignment) {
    return;
  }
  const uintptr_t end = start + info->size;
  if (info->arena != start + info_bytes) {
    is_whole_ &= Walk({start + info_bytes, end}) || (usleep(1000), Walk({start + info_bytes, end}));
    return;
  }
  // The arena's size, about 2,200 bytes, differs between releases. Only the right one walks.
  for (int attempt = 0; attempt < 2; ++attempt) {
    for (size_t arena_bytes = 2080; arena_bytes < 2400; arena_bytes += 16) {
      if (Walk({info->arena + arena_bytes, end})) return;
    }
    usleep(1000);
  }
  is_whole_ = false;
}

bool GlibcHeap::Walk(Range range) {
  window_ = {};
  Arena arena{range};
  const size_t nodes_before = graph_.nodes.size();
  // A chunk in a thread's cache or a fast bin starts with a mangled link.
  const auto is_cached = [&](const RawNode& chunk) {
    const uintptr_t link = chunk.first ^ chunk.address >> 12;
    return link == 0 || (link % 16 == 0 && link >> 20 != chunk.first >> 20 && chunk.size <= 1032 &&
                         map_.Find(link) != nullptr && map_.Find(chunk.first) == nullptr);
  };
  RawNode previous;
  // At each header: the last word of the chunk before, the size, and this chunk's first words.
  for (uintptr_t header = range.begin; header + 16 <= range.end;) {
    const std::span<const uint64_t> words = window_.Read(header, 4);
    if (words.size() < 2) break;
    if (previous.address != 0 && (words[1] & kPreviousInUse) != 0 && !is_cached(previous) &&
        !driver_chunks.Contains(previous.address)) {
      const std::vector<uintptr_t>& types = graph_.opaque_types;
      const bool is_opaque = std::find(types.begin(), types.end(), previous.second) != types.end();
      arena.chunks.push_back({previous.address,
                              static_cast<uint32_t>(std::min<uint64_t>(previous.size, INT32_MAX)),
                              is_opaque, graph_.Add(previous)});
    }
    const size_t size = ChunkBytes(words[1]);
    if (size % 16 != 0 || size > range.end - header) break;
    // The top chunk ends a heap. One that was outgrown ends in small posts instead.
    const size_t rest = range.end - header;
    if (rest - size < 16 || (size < kSmallestChunk && rest <= 64)) {
      arena.buckets.resize((range.end - range.begin) / kBucketBytes + 1);
      uint32_t chunk = 0;
      for (size_t i = 0; i < arena.buckets.size(); ++i) {
        const uintptr_t start = range.begin + i * kBucketBytes;
        while (chunk < arena.chunks.size() &&
               arena.chunks[chunk].begin + arena.chunks[chunk].size <= start)
          ++chunk;
        arena.buckets[i] = chunk;
      }
      arenas_.push_back(std::move(arena));
      return true;
    }
    if (size < kSmallestChunk || words.size() < 4) break;
    previous = {.address = header + 16, .size = size - 8, .first = words[2], .second = words[3]};
    header += size;
  }
  graph_.nodes.Truncate(nodes_before);
  return false;
}

const GlibcHeap::Arena* GlibcHeap::ArenaOf(uintptr_t address) const {
  const auto found = std::partition_point(arenas_.begin(), arenas_.end(),
                                          [&](const Arena& a) { return a.range.end <= address; });
  return found != arenas_.end() && found->range.Contains(address) ? &*found : nullptr;
}

GlibcHeap::Extent* GlibcHeap::Find(uintptr_t address) {
  auto* arena = const_cast<Arena*>(ArenaOf(address));
  if (arena == nullptr) return nullptr;
  auto chunk =
      arena->chunks.begin() + arena->buckets[(address - arena->range.begin) / kBucketBytes];
  while (chunk != arena->chunks.end() && chunk->begin + chunk->size <= address) ++chunk;
  return chunk != arena->chunks.end() && chunk->begin <= address ? &*chunk : nullptr;
}

NodeId GlibcHeap::FindMapped(uintptr_t address) {
  if (address % 8 != 0) return kNoNode;
  for (const uintptr_t start : {address, address - 8, address - 16}) {
    // It starts after its header, or at the alignment that was asked for.
    const size_t place = start % kPage;
    if (place % 16 != 0 || (place & (place - 1)) != 0) continue;
    if (const NodeId node = MappedAt(start); node != kNoNode) return node;
  }
  return kNoNode;
}

NodeId GlibcHeap::MappedAt(uintptr_t address) {
  const Mapping* mapping = map_.Find(address);
  if (mapping == nullptr || !mapping->is_anonymous) return kNoNode;
  const auto [entry, is_new] = mapped_.try_emplace(address, kNoNode);
  if (!is_new) return entry->second;
  const auto [lead, header, first, second] =
      SafeLoad<std::array<uint64_t, 4>>(address - 16).value_or(std::array<uint64_t, 4>{});
  if (header % 8 != kIsMapped || header < kPage || header > kLargestMapping ||
      lead > kThreadHeapAlignment || (address - 16 - lead) % kPage != 0 ||
      (lead + ChunkBytes(header) + 16) % kPage > 16) {
    return kNoNode;
  }
  const size_t size = ChunkBytes(header) - 16;
  if (driver_chunks.Contains(address)) return kNoNode;
  return entry->second = graph_.Add(
             RawNode{.address = address, .size = size, .first = first, .second = second});
}

}  // namespace vramtrace::snapshot
