#include "tracker/shim/folds/step_counter.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "tracker/common/forecast/growth.h"

namespace vramtrace::folds {
namespace {

// Every snapshot lists the marks, so every other one is dropped at this many.
constexpr size_t kMostMarks = 1024;
// The first steps make gradients and optimizer state, and the report needs six to give a rate.
constexpr uint64_t kFirstTrend = 8;

}  // namespace

StepCounter::Trend StepCounter::Add(uint64_t next_block, uint64_t live_bytes) {
  std::vector<uint64_t>& marks = steps_.first_blocks;
  if (steps_.count++ % steps_.stride == 0) {
    if (marks.size() == kMostMarks) {
      for (size_t i = 0; i < kMostMarks / 2; ++i) marks[i] = marks[2 * i];
      marks.resize(kMostMarks / 2);
      steps_.stride *= 2;
    }
    marks.push_back(next_block);
  }
  low_ = std::min(low_, live_bytes);
  if (!std::has_single_bit(steps_.count)) return Trend::kNotDue;
  const uint64_t lows[] = {earlier_low_, low_};
  earlier_low_ = std::exchange(low_, UINT64_MAX);
  if (steps_.count < kFirstTrend) return Trend::kNotDue;
  const forecast::Growth growth = MeasureGrowth(lows, forecast::FirstPeriod::kHasOneTimeCosts);
  return growth.piles_up ? Trend::kGrowing : Trend::kLevel;
}

}  // namespace vramtrace::folds
