#include "tracker/shim/recorder/block_table.h"

#include <gtest/gtest.h>

#include "tracker/shim/recorder/crowds.h"
#include "tracker/shim/recorder/timeline.h"

namespace vramtrace::recorder {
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
  const format::Usage usage = table.TakeUsage().at(0);
  EXPECT_EQ(std::pair(usage.live, usage.peak), std::pair(0x100UL, 0x1100UL));
  EXPECT_EQ(table.TakeUsage().at(0).peak, 0x100U);
}

TEST(BlockTable, AnAddressUsedAgainEndsTheBlockWhoseFreeWasMissed) {
  BlockTable table;
  table.Add({.id = 1, .address = 0x1000, .size = 8});
  table.OwnerAt(0x1000)->model = "Net";
  EXPECT_EQ(table.Add({.id = 2, .address = 0x1000, .size = 4})->id, 1U);
  format::Snapshot snapshot;
  ExportBlocks(table, 0, snapshot);
  EXPECT_EQ(snapshot.blocks.size(), 1U);
  EXPECT_TRUE(table.Owners().empty());
  EXPECT_EQ(table.TakeUsage().at(0).live, 4U);
}

TEST(TensorTable, GivesBackEveryFieldAtItsLargest) {
  TensorTable table;
  const uint64_t most = (uint64_t{1} << 48) - 1;
  const uint64_t address_space = most / 2;
  Block tensor{most - 1, 0x7fff'ffff'f000, address_space, most - 3, format::kCpu, 0xfedc'ba98};
  for (const bool is_mapped : {false, true}) {
    tensor.is_mapped = is_mapped;
    ASSERT_TRUE(table.Insert(tensor));
    EXPECT_EQ(table.Extract(tensor.address)->Fields(), tensor.Fields());
    EXPECT_FALSE(table.Find(tensor.address));
  }
}

TEST(Timeline, StaysBoundedAndKeepsEachPeakNearItsTime) {
  Timeline timeline;
  constexpr uint64_t kEnd = 5000;
  for (uint64_t time = 1; time <= kEnd; ++time)
    timeline.Add({time, {{.peak = time == 777 ? 1000U : 1U}}});
  const std::vector<format::Sample>& samples = timeline.samples();
  ASSERT_EQ(samples.size(), Timeline::kMostSamples);
  const auto peak = std::find_if(samples.begin(), samples.end(),
                                 [](auto& sample) { return sample.usage[0].peak == 1000; });
  ASSERT_NE(peak, samples.end());
  EXPECT_NEAR(peak->time, 777 + 50, 50);
  EXPECT_LT(kEnd - samples.end()[-2].time, samples[1].time - samples[0].time);
}

// Returns the second generation's usage. It has a model of 100 bytes and then works with 30 more.
format::Usage ReplaceModel(bool is_old_one_freed_first) {
  BlockTable table;
  std::vector<format::Usage> usages;
  table.Add({.id = 1, .address = 0x1000, .size = 100});
  table.EndGeneration(2, usages);
  table.TakeUsage();
  if (is_old_one_freed_first) table.Remove(Level::kTensor, 0x1000);
  table.Add({.id = 2, .address = 0x2000, .size = 100});
  table.Remove(Level::kTensor, 0x1000);
  table.Add({.id = 3, .address = 0x3000, .size = 30});
  table.Remove(Level::kTensor, 0x3000);
  usages = table.TakeUsage();
  table.EndGeneration(4, usages);
  return usages.at(0);
}

TEST(BlockTable, AModelThatIsFreedAfterItsSuccessorIsBuiltOverlapsWithIt) {
  const format::Usage late = ReplaceModel(false);
  EXPECT_EQ(std::tuple(late.overlap, late.peak, late.own_peak), std::tuple(100U, 200U, 130U));
  const format::Usage early = ReplaceModel(true);
  EXPECT_EQ(std::tuple(early.overlap, early.peak, early.own_peak), std::tuple(0U, 130U, 130U));
}

}  // namespace
}  // namespace vramtrace::recorder
