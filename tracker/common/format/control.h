// How `vramtrace snapshot` asks a running process for one, through a file that only the process's
// owner can open. Both map it for its futexes, but only the kernel touches the mapping: if the file
// is truncated, a system call fails where a load or a store would raise SIGBUS.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <climits>
#include <cstdint>
#include <ctime>

namespace vramtrace::format {

inline constexpr char kControlFile[] = "control";

// Each asker adds one to `asked`, which is then its ticket, and one to `bell`.
struct Control {
  uint32_t asked;
  uint32_t bell;      // The process's listener sleeps while it is 0.
  uint32_t accepted;  // The last ticket that it has seen,
  uint32_t served;    // and that it has finished with.
  char file[48];      // The snapshot that it wrote then, or empty if that failed.
};

// Applies a FUTEX_OP_ operation to a mapped word, atomically, and wakes whoever waits on it.
inline bool ChangeAndWake(uint32_t* word, uint32_t operation, uint32_t operand) {
  return syscall(SYS_futex, word, FUTEX_WAKE_OP, INT_MAX, nullptr, word,
                 FUTEX_OP(operation, operand, FUTEX_OP_CMP_EQ, 0)) >= 0;
}

// Sleeps while a mapped word is `value`. Returns EAGAIN if it is not, and EFAULT if the file is
// empty. After anything else, it may or may not have changed.
inline int AwaitChange(const uint32_t* word, uint32_t value, std::chrono::milliseconds limit) {
  const timespec timeout{limit.count() / 1000, limit.count() % 1000 * 1'000'000};
  return syscall(SYS_futex, word, FUTEX_WAIT, value, &timeout) == 0 ? 0 : errno;
}

}  // namespace vramtrace::format
