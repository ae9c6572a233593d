// Counts a run's steps in bounded space.
// Not thread-safe.
#pragma once

#include <cstdint>

#include "tracker/common/format/records.h"

namespace vramtrace::folds {

class StepCounter {
 public:
  StepCounter() : StepCounter(true) {}
  explicit StepCounter(bool is_forward) : steps_{.stride = 1, .is_forward = is_forward} {}

  void Add(uint64_t next_block);
  const format::Steps& steps() const { return steps_; }

 private:
  format::Steps steps_;
};

}  // namespace vramtrace::folds
