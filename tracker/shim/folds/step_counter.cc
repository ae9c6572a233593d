#include "tracker/shim/folds/step_counter.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace vramtrace::folds {
namespace {

constexpr size_t kMostMarks = 1024;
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
  const bool has_grown = low_ > earlier_low_;
  earlier_low_ = std::exchange(low_, UINT64_MAX);
  if (steps_.count < kFirstTrend) return Trend::kNotDue;
  return has_grown ? Trend::kGrowing : Trend::kLevel;
}

}  // namespace vramtrace::folds
