#include "tracker/shim/session/step_tracker.h"

#include <utility>

#include "tracker/shim/session/take_snapshot.h"
#include "tracker/shim/timing/signs.h"

namespace vramtrace::session {

bool StepTracker::AddStep(const recorder::Recorder::Position& position, bool is_forward) {
  const MutexLock lock(mutex_);
  if (++after_loop_.steps <= 2) after_loop_.live_at_second_step = position.live_bytes;
  after_loop_.live_at_last_step = position.live_bytes;
  // Once the program trains, only backward passes count.
  if (!is_forward && counter_.steps().is_forward) counter_ = folds::StepCounter(false);
  const Trend trend = counter_.Add(position.next_block, position.live_bytes);
  if (trend != Trend::kNotDue) pending_trend_ = trend;
  return trend != Trend::kNotDue;
}

format::Steps StepTracker::Steps() {
  const MutexLock lock(mutex_);
  return counter_.steps().count != 0 ? counter_.steps() : format::Steps();
}

void StepTracker::Forget() {
  RemoveSnapshot();
  const MutexLock lock(mutex_);
  counter_ = folds::StepCounter();
}

void StepTracker::UpdateSnapshot() {
  const Trend trend = pending_trend_.exchange(Trend::kNotDue);
  if (trend == Trend::kLevel) RemoveSnapshot();
  if (trend != Trend::kGrowing ||
      SnapshotPolicy::Get().Decide({Occasion::kStep}) == SnapshotKind::kNone)
    return;
  const timing::Pause pause;
  SnapshotRequest request{.snapshot = BeginSnapshot(Occasion::kStep, ReadDevices()),
                          .file = format::kStepsFile};
  request.snapshot.info.name = "step " + std::to_string(request.snapshot.info.steps.count - 1);
  TakeSnapshot(std::move(request));
  has_snapshot_ = true;
}

void StepTracker::RemoveSnapshot() {
  if (std::exchange(has_snapshot_, false))
    session::RemoveSnapshot(recorder::Recorder::Get().Folder() + "/" + format::kStepsFile);
}

void StepTracker::EndOfLoop() {
  const MutexLock lock(mutex_);
  after_loop_ = {};
}

format::AfterLoop StepTracker::AfterLoop() {
  const MutexLock lock(mutex_);
  return after_loop_;
}

}  // namespace vramtrace::session
