#include "tracker/snapshot/threads.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>

#include "tracker/base/guard.h"
#include "tracker/base/safe_read.h"

namespace vramtrace::snapshot {

std::vector<pid_t> ListThreads() {
  std::vector<pid_t> threads;
  const int fd = open("/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  alignas(dirent64) char buffer[1024];
  for (ssize_t size = 0; (size = getdents64(fd, buffer, sizeof buffer)) > 0;) {
    for (char* at = buffer; at < buffer + size; at += reinterpret_cast<dirent64*>(at)->d_reclen) {
      const auto thread = std::strtol(reinterpret_cast<dirent64*>(at)->d_name, nullptr, 10);
      if (thread != 0) threads.push_back(static_cast<pid_t>(thread));
    }
  }
  close(fd);
  if (threads.empty()) threads.push_back(gettid());
  return threads;
}

// glibc registers with the kernel a list that lies at a fixed distance from the thread pointer.
uintptr_t ThreadPointer(pid_t thread) {
  if (thread == gettid()) return pthread_self();
  uintptr_t own = 0;
  uintptr_t theirs = 0;
  size_t size = 0;
  if (syscall(SYS_get_robust_list, 0, &own, &size) != 0 ||
      syscall(SYS_get_robust_list, thread, &theirs, &size) != 0) {
    return 0;
  }
  const uintptr_t pointer = theirs - (own - pthread_self());
  return SafeLoad<uintptr_t>(pointer) == pointer ? pointer : 0;
}

// The shim's thread-local data is at one distance from every thread's pointer.
bool IsInTracker(pid_t thread) {
  const uintptr_t pointer = ThreadPointer(thread);
  const uintptr_t distance = AddressOf(&internal::in_tracker) - pthread_self();
  return pointer != 0 && SafeLoad<uint8_t>(pointer + distance).value_or(0) != 0;
}

}  // namespace vramtrace::snapshot
