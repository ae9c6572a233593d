// Calls that the tracker's threads would change, so they step aside for them. The kernel refuses
// the first two to a process with several threads. glibc repeats the others on every thread, and
// aborts if their results differ, as they do where one thread alone has kept its capabilities.
#include <cstdint>

#include "hooks/loader/hook.h"
#include "hooks/process/resolve.h"
#include "tracker/shim/runtime/guard.h"
#include "tracker/shim/session/listener.h"
#include "tracker/shim/timing/signs.h"

namespace vramtrace::process {
namespace {

int WithoutOwnThreads(loader::Symbol& symbol, uint64_t a, uint64_t b, uint64_t c) {
  const bool was_listening = session::PauseListening();
  Guarded([] { timing::Note(timing::Sign::kAlone); });
  const int result =
      reinterpret_cast<int (*)(uint64_t, uint64_t, uint64_t)>(symbol.Require())(a, b, c);
  if (was_listening) Guarded(session::Listen);
  Guarded([] { timing::Note(timing::Sign::kNotAlone); });
  return result;
}

}  // namespace

// clang-format off
#define VRAMTRACE_SINGLE_THREAD_FUNCTIONS(X)                            \
  X(unshare) X(setns) X(setuid) X(seteuid) X(setreuid) X(setresuid)     \
  X(setgid) X(setegid) X(setregid) X(setresgid) X(setgroups) X(initgroups)
// clang-format on

#define VRAMTRACE_DEFINE(name)                                                  \
  VRAMTRACE_HOOK(int, Hook_##name, #name, uint64_t a, uint64_t b, uint64_t c) { \
    return WithoutOwnThreads(Hook_##name##_symbol, a, b, c);                    \
  }
VRAMTRACE_SINGLE_THREAD_FUNCTIONS(VRAMTRACE_DEFINE)

void ResolveSingleThreadFunctions() {
#define VRAMTRACE_RESOLVE(name) Hook_##name##_symbol.Find();
  VRAMTRACE_SINGLE_THREAD_FUNCTIONS(VRAMTRACE_RESOLVE)
}

}  // namespace vramtrace::process
