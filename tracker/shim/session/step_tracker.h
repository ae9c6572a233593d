// Follows the program's steps. While a run has no folds, it keeps steps.vrt as a snapshot of the
// latest growth. Call it inside Guarded().
#pragma once

#include <atomic>

#include "tracker/shim/folds/step_counter.h"
#include "tracker/shim/recorder/recorder.h"

namespace vramtrace::session {

class StepTracker {
 public:
  static StepTracker& Get() { return PerProcess<StepTracker>(); }

  // Returns whether UpdateSnapshot is due.
  bool AddStep(const recorder::Recorder::Position& position, bool is_forward);
  format::Steps Steps();
  void Forget();

  // Takes the snapshot if memory is rising, and removes it if it has stopped. Call these two on one
  // thread at a time.
  void UpdateSnapshot();
  void RemoveSnapshot();

  // The steps since the last call of EndOfLoop.
  void EndOfLoop();
  format::AfterLoop AfterLoop();

 private:
  using Trend = folds::StepCounter::Trend;

  Mutex mutex_;  // No snapshot is taken under it.
  folds::StepCounter counter_ ABSL_GUARDED_BY(mutex_);
  format::AfterLoop after_loop_ ABSL_GUARDED_BY(mutex_);
  std::atomic<Trend> pending_trend_ = Trend::kNotDue;
  bool has_snapshot_ = false;
};

}  // namespace vramtrace::session
