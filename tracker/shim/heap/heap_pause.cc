#include "tracker/shim/heap/heap_pause.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <ctime>

#include "tracker/shim/runtime/guard.h"

namespace vramtrace::heap {
namespace {

// A waiting thread may hold a lock that the snapshot needs. It then goes on, and nothing hangs.
constexpr timespec kLongestWait = {.tv_sec = 20};

}  // namespace

HeapPause::HeapPause() { is_paused_ = getpid(); }

HeapPause::~HeapPause() { Resume(); }

void HeapPause::Resume() {
  is_paused_ = 0;
  syscall(SYS_futex, &is_paused_, FUTEX_WAKE_PRIVATE, INT_MAX);
}

void HeapPause::Wait() {
  if (internal::in_tracker) return;
  __builtin_unwind_init();  // The kernel shows no registers, so the search needs them on the stack.
  const int saved_errno = errno;
  // A fork's child may allocate before its pause has been lifted, in another library's handler.
  for (const auto own = static_cast<uint32_t>(getpid()); is_paused_ == own;) {
    if (syscall(SYS_futex, &is_paused_, FUTEX_WAIT_PRIVATE, own, &kLongestWait) != 0 &&
        errno == ETIMEDOUT) {
      is_paused_ = 0;
    }
  }
  errno = saved_errno;
}

}  // namespace vramtrace::heap
