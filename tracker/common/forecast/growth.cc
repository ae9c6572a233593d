#include "tracker/common/forecast/growth.h"

#include <algorithm>
#include <array>

namespace vramtrace::forecast {
namespace {

constexpr int kAgainAndAgain = 2;  // Gains. One is a step up, as when the best model is saved.
// A level that merely wanders seldom ends higher by more than this many times its largest fall.
constexpr uint64_t kLeastRisePerFall = 2;
// Nor does it gain in so many periods for each in which it does not, however far it once fell.
constexpr int kGainsPerSpike = 3;

}  // namespace

Growth MeasureGrowth(std::span<const uint64_t> levels, FirstPeriod first) {
  if (levels.size() < 2) return {};
  const int periods = static_cast<int>(levels.size()) - 1;
  const auto rise = static_cast<int64_t>(levels.back() - levels.front());
  // Rounded, so that the means of parts add up to that of their sum.
  Growth growth{.mean = rise / periods + rise % periods * 2 / periods};

  std::array<bool, 3> has_gain_in_third = {};
  uint64_t floor = levels.back();  // The lowest level after period `i`.
  for (int i = periods - 1; i >= 0; --i) {
    if (levels[i] < floor) {
      ++growth.gains;
      has_gain_in_third[int64_t{i} * 3 / periods] = true;
      growth.is_recent |= i >= int64_t{periods} * 2 / 3;
      floor = levels[i];
    }
    growth.largest_fall = std::max(growth.largest_fall, levels[i] - floor);
  }

  const int needed = first == FirstPeriod::kHasOneTimeCosts ? std::min(kAgainAndAgain, periods)
                     : floor > 0                            ? kAgainAndAgain - 1
                                                            : kAgainAndAgain;
  const bool is_trend = static_cast<uint64_t>(rise) / kLeastRisePerFall >= growth.largest_fall ||
                        growth.gains >= kGainsPerSpike * (periods - growth.gains);
  growth.piles_up = rise > 0 && growth.gains >= needed && is_trend;
  growth.is_in_every_period = growth.gains == periods;
  growth.is_sustained =
      growth.is_in_every_period || std::ranges::count(has_gain_in_third, true) == 3;
  return growth;
}

}  // namespace vramtrace::forecast
