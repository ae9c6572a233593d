#include "tracker/report/html/series.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <random>

namespace vramtrace::html {
namespace {

using Sums = std::array<int64_t, 5>;

// A random walk, with a burst and a pause. Returns the sums after each event.
std::vector<Sums> Walk(Series& series, uint64_t events, uint64_t seed, uint64_t pinned = 0) {
  std::mt19937_64 random(seed);
  std::vector<Sums> truth(1);
  uint64_t total = 0;
  for (uint64_t event = 1; event <= events; ++event) {
    Sums sums = truth.back();
    const auto key = static_cast<uint32_t>(random() % sums.size());
    const auto bytes = std::max(static_cast<int64_t>(random() % 2001) - 1000, -sums[key]);
    sums[key] += bytes;
    total += bytes;
    truth.push_back(sums);
    series.Add({key, 1, bytes});
    series.Step(event < events / 2 ? event / 100 : event, event, total);
    if (event == pinned) series.Pin();
  }
  series.Finish();
  return truth;
}

int64_t Total(const Sums& sums) { return std::accumulate(sums.begin(), sums.end(), int64_t{0}); }

TEST(Series, KeepsEveryEventWhileTheyFit) {
  Series series({1000, 1000}, {1000, 1000});
  Walk(series, 1000, 1);
  EXPECT_TRUE(series.is_exact());
  EXPECT_EQ(series.moments().size(), 1000U);
}

TEST(Series, StaysInItsRoomAndEachMomentThatItKeepsIsExact) {
  for (uint64_t seed = 1; seed <= 6; ++seed) {
    const uint64_t events = 30'011 * seed;
    const uint64_t pinned = 12'345 + seed;
    Series series({500, 1500}, {events, events});
    const std::vector<Sums> truth = Walk(series, events, seed, pinned);
    EXPECT_FALSE(series.is_exact());
    EXPECT_LE(series.moments().size(), 500U);
    EXPECT_GT(series.moments().size(), 100U);
    EXPECT_LE(series.changes().size(), 1500U);

    Sums sums = {};
    int64_t peak = 0;
    auto change = series.changes().begin();
    for (const Series::Moment& moment : series.moments()) {
      for (const auto end = change + moment.changes; change != end; ++change)
        sums[change->key] += change->bytes;
      ASSERT_EQ(sums, truth[moment.event]) << "seed " << seed << ", event " << moment.event;
      peak = std::max(peak, Total(sums));
    }
    EXPECT_EQ(peak, Total(*std::ranges::max_element(truth, {}, Total)));
    EXPECT_EQ(series.moments().back().event, events);
    EXPECT_EQ(std::ranges::count(series.moments(), pinned, &Series::Moment::event), 1);
  }
}

}  // namespace
}  // namespace vramtrace::html
