// What keeps the tracker's work from touching the program: re-entry, errno, failure and fork.
#pragma once

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <exception>
#include <string_view>

namespace vramtrace {

namespace internal {
inline constinit thread_local bool in_tracker = false;
inline constinit thread_local int* errno_address = nullptr;  // Saves a call into libc.
inline constinit std::atomic<bool> is_stopped = false;
inline constinit std::atomic<uint32_t> fork_count = 0;
}  // namespace internal

// A step of start-up. If the process began with no standard error, nothing is ever printed.
void NoteStderrAtStart();

// Prints "vramtrace: MESSAGE" on standard error.
void Warn(std::string_view message);

// Ends tracking in this process, with one warning. The program runs on.
void StopTracking(std::string_view reason);
void StopTracking(const std::exception& cause);

// Called once, as tracking stops. It must cope with a lack of memory.
using StopCallback = void (*)(std::string_view reason);
inline constinit StopCallback on_stop = nullptr;

inline bool IsTracking() { return !internal::is_stopped.load(std::memory_order_relaxed); }

// Runs the tracker's part of a hook, unless tracking has stopped or this thread is in it already.
// The real function must be called outside: the shim has its own unwinder, so the program's
// exceptions may pass only through frames that have no destructor to run and no handler.
template <class Work>
[[gnu::noinline]] void Guarded(Work&& work) noexcept {
  if (internal::in_tracker || !IsTracking()) return;
  internal::in_tracker = true;
  if (internal::errno_address == nullptr) [[unlikely]]
    internal::errno_address = &errno;
  const int saved_errno = *internal::errno_address;
  try {
    work();
  } catch (const std::exception& error) {
    StopTracking(error);
  }
  *internal::errno_address = saved_errno;
  internal::in_tracker = false;
}

// For a fork's child: makes each PerProcess object start anew.
inline void ForgetPerProcessObjects() { ++internal::fork_count; }

// The one T of this process: made on first use, never destroyed, and made anew after a fork,
// where another thread may have left it locked or half changed. Racing threads may each construct
// one, so the constructor must have no side effects.
template <class T>
T& PerProcess() {
  struct Holder {
    uint32_t fork_count;
    T value;
  };
  static constinit std::atomic<Holder*> current = nullptr;
  const uint32_t fork_count = internal::fork_count.load(std::memory_order_relaxed);
  Holder* holder = current.load(std::memory_order_acquire);
  if (holder == nullptr || holder->fork_count != fork_count) [[unlikely]] {
    holder = [](Holder * old, uint32_t count) __attribute__((noinline)) {
      auto* fresh = new Holder{count, {}};
      if (current.compare_exchange_strong(old, fresh)) return fresh;
      delete fresh;
      return old;
    }
    (holder, fork_count);
  }
  return holder->value;
}

}  // namespace vramtrace
