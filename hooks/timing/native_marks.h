// Gives stacks to the samples of a C++ trainer. Reading them from another thread would take a
// signal, which would interrupt its system calls. So the trainer records its own stack, in a mark:
// at its next tensor or driver call after a sample, and when it calls a data loader's sampler or
// starts to wait.
#pragma once

#include <deque>

#include "tracker/shim/timing/merger.h"
#include "tracker/shim/timing/slice_log.h"

namespace vramtrace::timing {

// Call it inside Guarded(), on any thread.
void MarkIfWanted();

// The sampler's side. Not thread-safe.
class NativeStackMatcher {
 public:
  void Add(const Sample& sample);

  // Hands on the samples that have their stack, and those before `latest` that never got one.
  void MatchStacks(SliceLog& log, Time latest, Merger& merger);

  Time complete_until() const { return samples_.empty() ? kNever : samples_.front().time; }

 private:
  void HandOn(Time until, uint32_t stack, Merger& merger);

  std::deque<Sample> samples_;
  bool has_loader_ = false;
  uint32_t wait_stack_ = 0;  // If the last mark began a wait.
  bool is_users_wait_ = false;
};

}  // namespace vramtrace::timing
