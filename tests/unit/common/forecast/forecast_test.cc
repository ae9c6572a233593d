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

TEST(Forecast, MappedFilesUseUpNothing) {
  const auto predict = [](uint64_t mapped_per_fold, uint64_t allocated_per_fold) {
    std::vector<format::Fold> folds;
    for (uint64_t n = 1; n <= 4; ++n) {
      const uint64_t mapped = n * mapped_per_fold;
      const uint64_t live = mapped + n * allocated_per_fold;
      const format::Usage usage{.live = live,
                                .peak = live,
                                .capacity = 20 * kMiB,
                                .mapped = mapped,
                                .mapped_in_peak = mapped};
      folds.push_back({.end_time = n, .end_block = 1, .usage = {usage}});
    }
    return Predict(folds, 0).value();
  };
  EXPECT_EQ(predict(16 * kMiB, 0).growth, 16 * kMiB);
  EXPECT_FALSE(predict(16 * kMiB, 0).oom_fold);
  EXPECT_EQ(predict(16 * kMiB, 2 * kMiB).oom_fold, predict(0, 2 * kMiB).oom_fold);
}

}  // namespace
}  // namespace vramtrace::forecast
