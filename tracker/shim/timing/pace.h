// Decides which steps have their launches traced. Where tracing would slow a loop whose steps are
// alike, a few now and then stand for the rest. Not thread-safe.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "tracker/shim/timing/merger.h"

namespace vramtrace::timing {

// Each call returns what the merger must know. Tracing is to be on unless is_resting().
// `is_drained` says that all the work that was traced has been handed over.
class Pace {
 public:
  std::vector<Event> AtStep(Time now, bool is_costly, bool is_drained);
  std::vector<Event> AtTick(Time now, bool is_drained);

  // Asks for everything to be traced until then, as soon as it can be.
  void TraceUntil(Time time);

  bool is_resting() const { return is_resting_; }

 private:
  Event Wake(Time now, Time stalled_at);

  bool is_resting_ = false;
  Time trace_until_ = 0;
  Time last_step_ = 0;
  Time typical_ = 0;  // A step's length.
  int steady_steps_ = 0;
  int window_steps_ = -1;  // Negative outside a window.
  Time window_start_ = 0;
  Time traced_step_ = 0;  // The mean in the last window.
  Time rest_start_ = 0;
  Time rest_steps_ = 0;
  Time rest_until_ = 0;
  std::minstd_rand random_;  // NOLINT(cert-msc51-cpp): it must only keep out of step with the loop.
};

}  // namespace vramtrace::timing
