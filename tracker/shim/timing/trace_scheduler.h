// Decides which steps have their launches traced. Where tracing would slow a loop whose steps are
// alike, it traces a short window of steps now and then. Not thread-safe.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "tracker/shim/timing/merger.h"

namespace vramtrace::timing {

// Each call returns what the merger must know. Tracing is to be on unless is_tracing_off().
// `is_drained` says that all the work that was traced has been handed over.
class TraceScheduler {
 public:
  std::vector<Event> AtStep(Time now, bool is_costly, bool is_drained);
  std::vector<Event> AtTick(Time now, bool is_drained);

  // Asks for everything to be traced until then, as soon as it can be.
  void TraceUntil(Time time);

  bool is_tracing_off() const { return is_tracing_off_; }

 private:
  Event TurnOn(Time now, Time stalled_at);

  bool is_tracing_off_ = false;
  Time trace_until_ = 0;
  Time last_step_ = 0;
  Time typical_ = 0;  // A step's length.
  int steady_steps_ = 0;
  int window_steps_ = -1;  // Negative outside a window.
  Time window_start_ = 0;
  Time traced_step_ = 0;  // The mean in the last window.
  Time off_since_ = 0;
  Time untraced_steps_ = 0;
  Time off_until_ = 0;
  std::minstd_rand random_;  // NOLINT(cert-msc51-cpp): it must only keep out of step with the loop.
};

}  // namespace vramtrace::timing
