#include "tracker/analysis/allocator/segment_map.h"

#include <gtest/gtest.h>

namespace vramtrace::analysis {
namespace {

using format::Block;
using format::BlockKind;

Block SegmentAt(uint64_t address, uint64_t size, BlockKind kind = BlockKind::kPlain) {
  return {.id = address, .address = address, .size = size, .kind = kind, .is_segment = true};
}

// Its group is its id.
Block TensorAt(uint64_t id, uint64_t address, uint64_t size) {
  return {.id = id, .address = address, .size = size, .kind = BlockKind::kTensor};
}

SegmentMap Map(std::vector<Block> blocks, size_t most_segments = 100) {
  return MapSegments(std::move(blocks), most_segments,
                     [](const Block& block) { return static_cast<uint32_t>(block.id); });
}

TEST(SegmentMap, PutsFreeSpaceDownToTheOldestBlockBesideIt) {
  const SegmentMap map = Map(
      {SegmentAt(1000, 1000), SegmentAt(3000, 500), TensorAt(7, 1000, 100), TensorAt(3, 1800, 50)});
  EXPECT_EQ(std::tuple(map.reserved, map.free.cache, map.free.fragmentation),
            std::tuple(1500, 500, 850));
  ASSERT_EQ(map.pins.size(), 1U);
  EXPECT_EQ(std::tuple(map.pins[0].group, map.pins[0].bytes, map.pins[0].free),
            std::tuple(3, 50, 850));
  ASSERT_EQ(map.segments[0].pieces.size(), 2U);
  EXPECT_EQ(map.segments[0].pieces[1].offset, 800U);
}

TEST(SegmentMap, BlamesNoBlockForWhatAPrivatePoolKeeps) {
  Block segment = SegmentAt(1000, 1000);
  segment.pool = 1;
  const SegmentMap map = Map({segment, TensorAt(7, 1000, 100)});
  EXPECT_EQ(std::tuple(map.free.fragmentation, map.free.graph_pools), std::tuple(0, 900));
  EXPECT_TRUE(map.pins.empty());
}

TEST(SegmentMap, CountsTheSegmentsThatItHasNoRoomToDraw) {
  const SegmentMap map = Map({SegmentAt(1000, 10), SegmentAt(2000, 30), SegmentAt(3000, 20)}, 1);
  EXPECT_EQ(std::tuple(map.count, map.reserved), std::tuple(3, 60));
  ASSERT_EQ(map.segments.size(), 1U);
  EXPECT_EQ(map.segments[0].size, 30U);
}

TEST(SegmentMap, DrawsAdjoiningPagesAsOneButCountsAnEmptyPageAsEmpty) {
  const SegmentMap map =
      Map({SegmentAt(1000, 100, BlockKind::kVirtual), SegmentAt(1100, 100, BlockKind::kVirtual),
           SegmentAt(1200, 100, BlockKind::kVirtual), TensorAt(1, 1050, 100)});
  ASSERT_EQ(map.segments.size(), 1U);
  EXPECT_EQ(std::tuple(map.segments[0].size, map.segments[0].free), std::tuple(300, 200));
  EXPECT_EQ(std::tuple(map.free.cache, map.free.fragmentation), std::tuple(100, 100));
}

}  // namespace
}  // namespace vramtrace::analysis
