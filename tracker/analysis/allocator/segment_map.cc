#include "tracker/analysis/allocator/segment_map.h"

#include <algorithm>
#include <map>

#include "tracker/analysis/allocator/segments.h"

namespace vramtrace::analysis {
namespace {

using format::Block;
using GroupOf = std::function<uint32_t(const Block&)>;

// The finest that a segment is divided, and the whole map for each segment that it may have.
constexpr uint64_t kPartsOfSegment = 200;
constexpr uint64_t kPartsForEachSegment = 8;

const Block& OldestIn(const Segment& segment) {
  return **std::min_element(segment.tensors.begin(), segment.tensors.end(),
                            [](auto* a, auto* b) { return a->id < b->id; });
}

void Total(const std::vector<Block>& blocks, const GroupOf& group_of, SegmentMap& map) {
  std::map<uint32_t, SegmentMap::Pin> pins;
  for (const Segment& segment : SegmentsOf(blocks)) {
    const uint64_t free = segment.FreeBytes();
    map.reserved += segment.block->size;
    (segment.tensors.empty() ? map.empty : map.stranded) += free;
    if (segment.tensors.empty() || free == 0) continue;
    const Block& oldest = OldestIn(segment);
    const uint32_t group = group_of(oldest);
    SegmentMap::Pin& pin = pins[group];
    pin = {group, pin.bytes + segment.BytesOf(oldest), pin.free + free, pin.segments + 1};
  }
  for (const auto& [group, pin] : pins) map.pins.push_back(pin);
  std::stable_sort(map.pins.begin(), map.pins.end(),
                   [](auto& a, auto& b) { return a.free > b.free; });
}

void JoinPages(std::vector<Block>& blocks) {
  std::sort(blocks.begin(), blocks.end(), [](const Block& a, const Block& b) {
    return std::tie(a.is_segment, a.address) < std::tie(b.is_segment, b.address);
  });
  const auto is_page = [](const Block& block) {
    return block.is_segment && block.kind == format::BlockKind::kVirtual;
  };
  std::vector<Block> joined;
  for (const Block& block : blocks) {
    if (!joined.empty() && is_page(block) && is_page(joined.back()) &&
        joined.back().address + joined.back().size == block.address) {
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
  if (!segment.tensors.empty()) drawn.oldest = group_of(OldestIn(segment));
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
  Total(blocks, group_of, map);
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
