// A mutex that needs no constructor or destructor, so hooks can use it at any time. It is made for
// sections of a few dozen nanoseconds: nobody is woken, so unlocking is a plain store.
#pragma once

#include <atomic>
#include <mutex>

#include "absl/base/thread_annotations.h"

namespace vramtrace {

class ABSL_LOCKABLE Mutex {
 public:
  void Lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() {
    if (!TryLock()) [[unlikely]]
      LockSlowly();
  }
  void Unlock() ABSL_UNLOCK_FUNCTION() { is_held_.store(false, std::memory_order_release); }

  bool TryLock() ABSL_EXCLUSIVE_TRYLOCK_FUNCTION(true) {
    return !is_held_.exchange(true, std::memory_order_acquire);
  }

 private:
  void LockSlowly();

  std::atomic<bool> is_held_ = false;
};

// A signal handler may call exit() or longjmp() while its thread holds a Mutex. So waiters throw
// after a minute, and Guarded() stops the tracking. This makes them throw at once.
void AbandonLocks();

class ABSL_SCOPED_LOCKABLE MutexLock {
 public:
  explicit MutexLock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : mutex_(mutex) {
    mutex_.Lock();
  }
  MutexLock(Mutex& mutex, std::adopt_lock_t /*held*/) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex)
      : mutex_(mutex) {}
  MutexLock(const MutexLock&) = delete;
  MutexLock& operator=(const MutexLock&) = delete;
  ~MutexLock() ABSL_UNLOCK_FUNCTION() { mutex_.Unlock(); }

 private:
  Mutex& mutex_;
};

// Lets go of a held mutex for a scope.
class MutexUnlock {
 public:
  explicit MutexUnlock(Mutex& mutex) ABSL_NO_THREAD_SAFETY_ANALYSIS : mutex_(mutex) {
    mutex_.Unlock();
  }
  MutexUnlock(const MutexUnlock&) = delete;
  MutexUnlock& operator=(const MutexUnlock&) = delete;
  ~MutexUnlock() noexcept(false) ABSL_NO_THREAD_SAFETY_ANALYSIS { mutex_.Lock(); }

 private:
  Mutex& mutex_;
};

}  // namespace vramtrace
