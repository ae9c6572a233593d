// Follows the program's steps outside folds. It logs each, and keeps steps.vrt as a snapshot of the
// latest rise, since what piles up may be gone by exit. Call it inside Guarded().
#pragma once

#include <atomic>

#include "tracker/common/format/records.h"
#include "tracker/shim/folds/rise_detector.h"
#include "tracker/shim/folds/step_counter.h"
#include "tracker/shim/recorder/recorder.h"
#include "tracker/shim/runtime/guard.h"
#include "tracker/shim/runtime/mutex.h"

namespace vramtrace::session {

class StepTracker {
 public:
  static StepTracker& Get() { return PerProcess<StepTracker>(); }

  // Returns whether UpdateSnapshot is due.
  bool AddStep(const recorder::Recorder::Position& position, bool is_forward);
  format::Steps Steps();
  void Forget();

  // What happens within a fold is judged by that fold's snapshot.
  void BeginFold();
  void EndFold();

  // Call these three on one thread at a time.
  void UpdateSnapshot();
  void RemoveSnapshot();
  // For a run that has folds, and so no other snapshot at exit.
  void UpdateSnapshotAtExit();

 private:
  void TakeStepSnapshot();

  Mutex mutex_;  // No snapshot is taken under it.
  folds::StepCounter counter_ ABSL_GUARDED_BY(mutex_);
  folds::RiseDetector rises_ ABSL_GUARDED_BY(mutex_);
  int open_folds_ ABSL_GUARDED_BY(mutex_) = 0;
  std::atomic<bool> is_due_ = false;
  bool has_snapshot_ = false;
};

}  // namespace vramtrace::session
