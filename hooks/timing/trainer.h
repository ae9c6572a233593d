// The trainer is the thread that is sampled: the one that calls backward() or marks folds.
#pragma once

#include <pthread.h>

#include <atomic>

#include "tracker/common/format/slices.h"
#include "tracker/shim/runtime/guard.h"
#include "tracker/shim/timing/signs.h"

namespace vramtrace::timing {

// Whether Enable() has been called. It needs no Guarded().
inline bool IsOn() { return listener != nullptr; }

// By the recorder's clock. The first call must be inside Guarded().
Time Now();

// For what must also run while the tracker is at work on this thread, and after it has stopped.
template <class Body>
void WithoutThrowing(const Body& body) noexcept {
  try {
    body();
  } catch (const std::exception& error) {
    StopTracking(error);
  }
}

struct Trainer {
  pid_t id = 0;
  clockid_t clock = 0;
  uintptr_t python_state = 0;
};

// Makes this thread the trainer. One that trains or marks a fold is `for_certain`, and is then
// replaced only by another such. Call it inside Guarded().
void BecomeTrainer(bool for_certain);
Trainer CurrentTrainer();

// What the hooks publish for the sampler, without a lock.
struct TrainerStatus {
  std::atomic<pthread_t> trainer = 0;
  std::atomic<bool> is_certain = false;
  std::atomic<bool> sees_waits = false;
  // The driver's call that the trainer is in, and one that autograd's threads make for it.
  std::atomic<format::Doing> own = format::Doing::kComputing;
  std::atomic<format::Doing> backward = format::Doing::kComputing;
};
inline constinit TrainerStatus trainer_status;

inline bool IsTrainer() {
  return trainer_status.trainer.load(std::memory_order_relaxed) == pthread_self();
}

}  // namespace vramtrace::timing
