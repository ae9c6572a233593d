#include "tracker/record/block_table.h"

#include <gtest/gtest.h>

namespace vramtrace::record {
namespace {

using format::Block;
using format::BlockKind;

TEST(BlockTable, ASegmentIsNotCountedBesideItsTensors) {
  BlockTable table;
  table.Add({.id = 1, .address = 0x1000, .size = 0x1000, .kind = BlockKind::kVirtual});
  table.Add({.id = 2, .address = 0x2000, .size = 0x1000, .kind = BlockKind::kVirtual});
  table.Add({.id = 3, .address = 0x3000, .size = 0x100, .kind = BlockKind::kPlain});
  const Block tensor{.id = 4, .address = 0x1800, .size = 0x1000};
  EXPECT_EQ(table.MarkSegments(tensor).size(), 2U);
  table.Add(tensor);
  table.Remove(Level::kTensor, 0x1800);
  EXPECT_EQ(table.TakeUsage().at(0).Fields(), std::tuple(0, 0x100U, 0x1100U));
  EXPECT_EQ(table.TakeUsage().at(0).peak, 0x100U);
}

TEST(BlockTable, AnAddressUsedAgainEndsTheBlockWhoseFreeWasMissed) {
  BlockTable table;
  table.Add({.id = 1, .address = 0x1000, .size = 8});
  table.OwnerAt(0x1000)->model = "Net";
  EXPECT_EQ(table.Add({.id = 2, .address = 0x1000, .size = 4})->id, 1U);
  format::Snapshot snapshot;
  table.Export(snapshot);
  EXPECT_EQ(snapshot.blocks.size(), 1U);
  EXPECT_TRUE(snapshot.owners.empty());
  EXPECT_EQ(table.TakeUsage().at(0).live, 4U);
}

}  // namespace
}  // namespace vramtrace::record
