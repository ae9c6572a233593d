// Counts a run's steps in bounded space, and tells when memory has been growing over them.
// Not thread-safe.
#pragma once

#include <cstdint>

#include "tracker/common/format/records.h"

namespace vramtrace::folds {

class StepCounter {
 public:
  enum class Trend { kNotDue, kGrowing, kLevel };

  StepCounter() : StepCounter(true) {}
  explicit StepCounter(bool is_forward) : steps_{.stride = 1, .is_forward = is_forward} {}

  // Gives a trend at steps 8, 16, 32 and so on.
  Trend Add(uint64_t next_block, uint64_t live_bytes);

  const format::Steps& steps() const { return steps_; }

 private:
  format::Steps steps_;
  // The lows since the count last doubled, and before that. Batches of varying size, and lists that
  // are emptied in each epoch, move the highs alone.
  uint64_t low_ = UINT64_MAX;
  uint64_t earlier_low_ = UINT64_MAX;
};

}  // namespace vramtrace::folds
