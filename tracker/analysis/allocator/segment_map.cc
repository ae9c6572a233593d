#include "tracker/analysis/allocator/segment_map.h"

#include <algorithm>

namespace vramtrace::analysis {
namespace {

using format::Block;
using GroupOf = std::function<uint32_t(const Block&)>;

// A piece is merged with its neighbours if it is too small to see: under this part of its segment,
// or of the map's width for one segment.
constexpr uint64_t kPartsOfSegment = 200;
constexpr uint64_t kPartsForEachSegment = 8;

void AddTotals(const std::vector<Block>& blocks, const GroupOf& group_of, SegmentMap& map) {
  const std::vector<Segment> segments = SegmentsOf(blocks, AssumeGraphPools(blocks));
  for (const Segment& segment : segments) {
    const FreeSpace free = segment.SplitFreeBytes();
    map.reserved += segment.block->size;
    map.free = {map.free.cache + free.cache, map.free.fragmentation + free.fragmentation,
                map.free.graph_pools + free.graph_pools};
  }
  for (const PinnedSegments& pin : FindPins(segments, group_of))
    map.pins.push_back({group_of(*pin.oldest.front()), pin.bytes, pin.free, pin.oldest.size()});
}

void JoinPages(std::vector<Block>& blocks) {
  std::sort(blocks.begin(), blocks.end(), [](const Block& a, const Block& b) {
    return std::tie(a.is_segment, a.address) < std::tie(b.is_segment, b.address);
  });
  std::vector<Block> joined;
  for (const Block& block : blocks) {
    if (!joined.empty() && ContinuesMapping(joined.back(), block)) {
      joined.back().size += block.size;
    } else {
      joined.push_back(block);
    }
  }
  blocks = std::move(joined);
}

SegmentMap::Segment Draw(const Segment& segment, uint64_t grain, const GroupOf& group_of) {
  const Block& whole = *segment.block;
  SegmentMap::Segment drawn{whole.address, whole.size, segment.FreeBytes(), segment.tensors.size(),
                            whole.pool != 0};
  if (const Block* oldest = segment.Oldest()) drawn.oldest = group_of(*oldest);
  grain = std::max(grain, whole.size / kPartsOfSegment);
  uint64_t largest = 0;
  for (const Block* tensor : segment.tensors) {
    const SegmentMap::Piece piece{std::max(tensor->address, whole.address) - whole.address,
                                  segment.BytesOf(*tensor), group_of(*tensor)};
    SegmentMap::Piece* last = drawn.pieces.empty() ? nullptr : &drawn.pieces.back();
    if (last == nullptr || piece.offset + piece.size - last->offset > grain) {
      drawn.pieces.push_back(piece);
      largest = piece.size;
      continue;
    }
    last->size = piece.offset + piece.size - last->offset;
    if (piece.size > largest) last->group = piece.group;
    largest = std::max(largest, piece.size);
  }
  return drawn;
}

}  // namespace

SegmentMap MapSegments(std::vector<Block> blocks, size_t most_segments, const GroupOf& group_of) {
  SegmentMap map;
  AddTotals(blocks, group_of, map);
  JoinPages(blocks);
  std::vector<Segment> segments = SegmentsOf(blocks);
  map.count = segments.size();
  std::stable_sort(segments.begin(), segments.end(),
                   [](auto& a, auto& b) { return a.block->size > b.block->size; });
  segments.resize(std::min(segments.size(), most_segments));
  for (const Segment& segment : segments) {
    map.segments.push_back(
        Draw(segment, map.reserved / (most_segments * kPartsForEachSegment), group_of));
  }
  return map;
}

}  // namespace vramtrace::analysis
