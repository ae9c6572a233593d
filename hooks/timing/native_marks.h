// Where a C++ thread is. Another thread could read its stack only by a signal, which would cut its
// system calls short. So it gives its own: as it next makes a tensor or leaves the driver after a
// sample, and as it turns to a data loader's sampler or begins to wait.
#pragma once

#include <deque>

#include "tracker/shim/timing/journal.h"
#include "tracker/shim/timing/merger.h"

namespace vramtrace::timing {

// Call it inside Guarded(), on any thread.
void MarkIfWanted();

// The sampler's side. Not thread-safe.
class NativePlaces {
 public:
  void Add(const Sample& sample);

  // Hands on the samples that have their stack, and those before `latest` that never got one.
  void Place(Journal& journal, Time latest, Merger& merger);

  Time complete_until() const { return samples_.empty() ? kNever : samples_.front().time; }

 private:
  void Pass(Time until, uint32_t stack, Merger& merger);

  std::deque<Sample> samples_;
  bool has_loader_ = false;
  uint32_t wait_stack_ = 0;  // If the last mark began a wait.
  bool is_users_wait_ = false;
};

}  // namespace vramtrace::timing
