#include "tracker/base/loader_lock.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <ctime>

#include "tracker/base/guard.h"

namespace vramtrace {
namespace {

// A thread that iterates may itself be waiting for one that the forking thread holds up.
constexpr int kMostNaps = 50'000;

constinit std::atomic<int> iterating = 0;
constinit std::atomic<int> forking = 0;

void WaitUntilZero(const std::atomic<int>& count) {
  const int saved_errno = errno;
  const timespec nap{.tv_nsec = 100'000};
  for (int naps = 0; count > 0 && naps < kMostNaps; ++naps) syscall(SYS_nanosleep, &nap, nullptr);
  errno = saved_errno;
}

[[gnu::constructor(101)]] void HoldAcrossFork() {
  const auto prepare = [] {
    ++forking;
    // A signal handler that forks would wait for the very code that it has interrupted.
    if (!internal::in_tracker) WaitUntilZero(iterating);
  };
  pthread_atfork(
      prepare, [] { --forking; }, [] { forking = iterating = 0; });
}

}  // namespace

int IterateModules(int (*visit)(dl_phdr_info*, size_t, void*), void* argument) {
  for (++iterating; forking > 0; ++iterating) {
    --iterating;
    WaitUntilZero(forking);
  }
  const int result = dl_iterate_phdr(visit, argument);
  --iterating;
  return result;
}

}  // namespace vramtrace
