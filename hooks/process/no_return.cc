// A signal handler that calls exit() or longjmp() never returns to the hook that it has
// interrupted. Other threads would wait for that hook's locks, and this one would go unrecorded.
#include "hooks/loader/hook.h"
#include "hooks/process/resolve.h"
#include "tracker/shim/heap/heap_pause.h"
#include "tracker/shim/runtime/guard.h"
#include "tracker/shim/runtime/mutex.h"

namespace vramtrace::process {
namespace {

void ReleaseWaiters() {
  AbandonLocks();
  heap::HeapPause::Resume();
}

void BeforeJump() {
  if (!internal::in_tracker) return;
  ReleaseWaiters();
  StopTracking("a signal handler left the tracker by longjmp");
}

}  // namespace

VRAMTRACE_HOOK(void, Exit, "exit", int status) {
  if (internal::in_tracker) {
    internal::is_stopped = true;
    ReleaseWaiters();
  }
  VRAMTRACE_REAL(Exit)(status);
}

#define VRAMTRACE_JUMP(Name, symbol)                           \
  VRAMTRACE_HOOK(void, Name, symbol, void* place, int value) { \
    BeforeJump();                                              \
    VRAMTRACE_REAL(Name)(place, value);                        \
  }
VRAMTRACE_JUMP(Jump, "longjmp")
VRAMTRACE_JUMP(BareJump, "_longjmp")
VRAMTRACE_JUMP(SignalJump, "siglongjmp")
VRAMTRACE_JUMP(CheckedJump, "__longjmp_chk")

void ResolveNoReturnFunctions() {
  for (loader::Symbol* symbol :
       {&Exit_symbol, &Jump_symbol, &BareJump_symbol, &SignalJump_symbol, &CheckedJump_symbol})
    symbol->Find();
}
}  // namespace vramtrace::process
