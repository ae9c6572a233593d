#include "tracker/common/forecast/forecast.h"

#include <gtest/gtest.h>

namespace vramtrace::forecast {
namespace {

constexpr uint64_t kMiB = 1 << 20;

std::optional<Forecast> PredictFrom(const std::vector<uint64_t>& live, format::Usage last = {}) {
  std::vector<format::Fold> folds;
  for (const uint64_t mib : live) {
    last.live = mib * kMiB;
    folds.push_back({.end_time = folds.size(), .end_block = 1, .usage = {last}});
  }
  return Predict(folds, 0);
}

TEST(Forecast, NeedsASlopeAndNotAStep) {
  EXPECT_FALSE(PredictFrom({50}));
  EXPECT_FALSE(PredictFrom({50, 50}));
  EXPECT_FALSE(PredictFrom({0, 50}));
  EXPECT_FALSE(PredictFrom({50, 50, 50, 90}));
  EXPECT_EQ(PredictFrom({50, 58})->growth, 8 * kMiB);
  EXPECT_EQ(PredictFrom({50, 58, 162, 170})->growth, 40 * kMiB);
}

TEST(Forecast, NeedsMoreThanUpsAndDowns) {
  EXPECT_FALSE(PredictFrom({4, 9, 3, 8, 2, 7}));
  EXPECT_EQ(PredictFrom({1, 11, 11, 21, 21, 31})->growth, 6 * kMiB);
  EXPECT_EQ(PredictFrom({4, 200, 20, 28, 36, 44})->growth, 8 * kMiB);
}

TEST(Forecast, ALeftoverThatIsCarvedFromTheWorksSegmentCostsWholeSegments) {
  format::Usage last{.peak = 28 * kMiB, .capacity = 139 * kMiB};
  EXPECT_EQ(PredictFrom({8, 16}, last)->oom_fold, 15U);
  last.carved = 8 * kMiB;
  last.segment = 12 * kMiB;
  last.segment_free = 4 * kMiB;
  EXPECT_EQ(PredictFrom({8, 16}, last)->oom_fold, 10U);
}

}  // namespace
}  // namespace vramtrace::forecast
