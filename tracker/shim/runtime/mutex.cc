#include "tracker/shim/runtime/mutex.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <exception>

#include "tracker/shim/arch/cpu.h"

namespace vramtrace {
namespace {

constexpr int kMostNaps = 60'000;  // A minute, not counting any time that the process is stopped.

constinit std::atomic<bool> is_abandoned = false;

// It allocates nothing from the private heap, whose lock may be the one.
struct Abandoned : std::exception {
  const char* what() const noexcept override {
    return "a thread has not come back from the tracker, as when a file system stalls";
  }
};

}  // namespace

void AbandonLocks() { is_abandoned = true; }

// Exponential backoff: the holder keeps the cache lines and gets through several critical sections
// in a row, which is faster for all than taking turns.
void Mutex::LockSlowly() {
  constexpr uint64_t kShortestWait = 1 << 11;  // In cycles.
  constexpr uint64_t kLongestWait = 1 << 16;
  for (uint64_t wait = kShortestWait; wait <= kLongestWait; wait *= 2) {
    for (const uint64_t start = arch::Cycles(); arch::Cycles() - start < wait;) arch::SpinHint();
    if (!is_held_.load(std::memory_order_relaxed) && TryLock()) return;
  }
  const int saved_errno = errno;
  int naps = 0;
  // Not through nanosleep(), at which the thread could be cancelled.
  for (timespec nap{.tv_nsec = 20'000}; !TryLock();
       nap.tv_nsec = std::min<int64_t>(nap.tv_nsec * 2, 1'000'000)) {
    syscall(SYS_nanosleep, &nap, nullptr);
    if (++naps == kMostNaps) AbandonLocks();
    if (is_abandoned) throw Abandoned();
  }
  errno = saved_errno;
}

}  // namespace vramtrace
