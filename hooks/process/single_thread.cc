// Calls that the tracker's threads would change, so they step aside for them. The kernel refuses
// the first two to a process with several threads. glibc repeats the others on every thread, and
// aborts if their results differ, as they do where one thread alone has kept its capabilities.
#include <cstdint>

#include "hooks/loader/hook.h"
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

// They are called between fork and exec, where the loader's lock may never be free again.
#define VRAMTRACE_SINGLE_THREAD(name)                                           \
  VRAMTRACE_HOOK(int, Hook_##name, #name, uint64_t a, uint64_t b, uint64_t c) { \
    return WithoutOwnThreads(Hook_##name##_symbol, a, b, c);                    \
  }                                                                             \
  [[gnu::constructor(110)]] static void Find_##name() { Hook_##name##_symbol.Find(); }

// clang-format off
VRAMTRACE_SINGLE_THREAD(unshare)
VRAMTRACE_SINGLE_THREAD(setns)
VRAMTRACE_SINGLE_THREAD(setuid)
VRAMTRACE_SINGLE_THREAD(seteuid)
VRAMTRACE_SINGLE_THREAD(setreuid)
VRAMTRACE_SINGLE_THREAD(setresuid)
VRAMTRACE_SINGLE_THREAD(setgid)
VRAMTRACE_SINGLE_THREAD(setegid)
VRAMTRACE_SINGLE_THREAD(setregid)
VRAMTRACE_SINGLE_THREAD(setresgid)
VRAMTRACE_SINGLE_THREAD(setgroups)
VRAMTRACE_SINGLE_THREAD(initgroups)
// clang-format on

}  // namespace vramtrace::process
