// The linker routes the shim's own calls of these functions through here, so that none of them is a
// cancellation point. Doing that in Guarded() would cost every allocation two atomic operations.
#include <cstdint>

#include "tracker/shim/runtime/cancellation.h"

// Each takes at most six integers or pointers. CMakeLists.txt reads the names from this file.
#define VRAMTRACE_WRAP(name)                                                              \
  extern "C" int64_t __real_##name(int64_t, int64_t, int64_t, int64_t, int64_t, int64_t); \
  extern "C" int64_t __wrap_##name(int64_t a, int64_t b, int64_t c, int64_t d, int64_t e, \
                                   int64_t f) {                                           \
    const vramtrace::NoCancellation scope;                                                \
    return __real_##name(a, b, c, d, e, f);                                               \
  }

// clang-format off
VRAMTRACE_WRAP(clock_nanosleep)
VRAMTRACE_WRAP(close)
VRAMTRACE_WRAP(fallocate)
VRAMTRACE_WRAP(fdatasync)
VRAMTRACE_WRAP(fsync)
VRAMTRACE_WRAP(mkostemp)
VRAMTRACE_WRAP(msync)
VRAMTRACE_WRAP(nanosleep)
VRAMTRACE_WRAP(open)
VRAMTRACE_WRAP(openat)
VRAMTRACE_WRAP(poll)
VRAMTRACE_WRAP(posix_fallocate)
VRAMTRACE_WRAP(pread)
VRAMTRACE_WRAP(pthread_join)
VRAMTRACE_WRAP(pwrite)
VRAMTRACE_WRAP(read)
VRAMTRACE_WRAP(sigtimedwait)
VRAMTRACE_WRAP(usleep)
VRAMTRACE_WRAP(waitpid)
VRAMTRACE_WRAP(write)
VRAMTRACE_WRAP(writev)
// What _FORTIFY_SOURCE makes of some of them.
VRAMTRACE_WRAP(__open_2)
VRAMTRACE_WRAP(__pread_chk)
VRAMTRACE_WRAP(__read_chk)
// clang-format on
