#include "hooks/python/shutdown.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <vector>

#include "hooks/python/api.h"
#include "tracker/base/guard.h"
#include "tracker/snapshot/threads.h"

namespace vramtrace::python {
namespace {

constexpr int kLongestWaitInMilliseconds = 5000;

constinit pthread_t exiting_thread = 0;
constinit decltype(py.is_finalizing) ask_python = nullptr;

int IsClosed() { return pthread_self() != exiting_thread ? 1 : ask_python(); }

}  // namespace

void CloseToOtherThreads() {
  if (ask_python != nullptr) return;
  exiting_thread = pthread_self();
  ask_python = py.is_finalizing;
  std::atomic_ref(py.is_finalizing).store(IsClosed);

  // One of them may be waiting for the GIL, to finish a snapshot.
  Thread* own = py.PyEval_SaveThread();
  Guarded([] {
    int waited = 0;
    for (const pid_t thread : snapshot::ListThreads()) {
      while (thread != gettid() && snapshot::IsInTracker(thread) &&
             waited++ < kLongestWaitInMilliseconds)
        usleep(1000);
    }
  });
  py.PyEval_RestoreThread(own);
}

}  // namespace vramtrace::python
