#include "tracker/common/forecast/growth.h"

#include <gtest/gtest.h>

#include <random>
#include <vector>

namespace vramtrace::forecast {
namespace {

Growth Of(const std::vector<uint64_t>& levels) {
  return MeasureGrowth(levels, FirstPeriod::kHasOneTimeCosts);
}

TEST(Growth, ASlopePilesUpAtItsRate) {
  const Growth growth = Of({100, 110, 120, 130});
  EXPECT_TRUE(growth.piles_up && growth.is_in_every_period && growth.is_sustained);
  EXPECT_EQ(growth.mean, 10);
}

TEST(Growth, OneStepUpAndALevelThatWandersDoNot) {
  EXPECT_FALSE(Of({100, 100, 150, 150}).piles_up);
  EXPECT_FALSE(Of({40, 90, 30, 80, 20, 70}).piles_up);
  EXPECT_FALSE(Of({100}).piles_up);
}

TEST(Growth, ACacheThatHasFilledIsNotRecent) {
  const Growth growth = Of({0, 10, 20, 20, 20, 20, 20});
  EXPECT_TRUE(growth.piles_up);
  EXPECT_FALSE(growth.is_recent || growth.is_sustained);
}

TEST(Growth, NothingPilesUpThatEndsNoHigherThanItBegan) {
  std::mt19937 random(1);
  for (int round = 0; round < 1000; ++round) {
    std::vector<uint64_t> levels(2 + random() % 10);
    for (uint64_t& level : levels) level = random() % 100;
    levels.back() = std::min(levels.back(), levels.front());
    ASSERT_FALSE(Of(levels).piles_up) << round;
  }
}

}  // namespace
}  // namespace vramtrace::forecast
