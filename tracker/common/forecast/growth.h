// The one measure of growth. It is applied to a holder over folds, to a site over steps, and to a
// device while the program runs, so that headline, forecast, gate and warnings cannot disagree.
#pragma once

#include <cstdint>
#include <span>

namespace vramtrace::forecast {

// A gain is a period (a fold, a step or a stretch of time) that raised the level for good: no later
// period ended as low as it began.
struct Growth {
  int64_t mean = 0;           // The change for each period after the first.
  int gains = 0;              // After the first period.
  uint64_t largest_fall = 0;  // Below any earlier level.

  // It gained again and again, by more than it goes up and down, and still has what it gained.
  bool piles_up = false;
  bool is_in_every_period = false;  // After the first.
  bool is_sustained = false;        // It gained early, midway and late in the run.
  bool is_recent = false;           // It gained late in the run.
};

enum class FirstPeriod : uint8_t {
  kIsAGain,          // What it left is of the same kind as the rest.
  kHasOneTimeCosts,  // What it left says nothing.
};

// `levels` are the bytes that were held as each period ended, over the whole run.
Growth MeasureGrowth(std::span<const uint64_t> levels, FirstPeriod first);

}  // namespace vramtrace::forecast
