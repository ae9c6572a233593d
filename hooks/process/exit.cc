// A signal handler that calls exit() never returns to the hook that it has interrupted. The exit
// handlers may then join threads that wait for that hook's locks.
#include "hooks/loader/hook.h"
#include "tracker/base/abandon.h"
#include "tracker/base/guard.h"
#include "tracker/snapshot/heap_marks.h"

namespace vramtrace::process {

VRAMTRACE_HOOK(void, Exit, "exit", int status) {
  if (internal::in_tracker) {
    internal::is_stopped = true;
    AbandonLocks();
    snapshot::HeapPause::Resume();
  }
  VRAMTRACE_REAL(Exit)(status);
}

namespace {

// By the time of the call, the loader's lock may never be free again.
[[gnu::constructor(110)]] void FindExit() { Exit_symbol.Find(); }

}  // namespace
}  // namespace vramtrace::process
