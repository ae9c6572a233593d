#include "tracker/base/safe_read.h"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>

namespace vramtrace {

size_t SafeRead(uintptr_t address, void* out, size_t size) {
  static constinit std::atomic<bool> is_forbidden = false;
  if (!is_forbidden.load(std::memory_order_relaxed)) {
    const iovec local{out, size};
    const iovec remote{reinterpret_cast<void*>(address), size};
    // By thread id, because the main thread may have exited.
    const ssize_t count = process_vm_readv(gettid(), &local, 1, &remote, 1, 0);
    if (count >= 0) return count;
    if (errno != EPERM && errno != ENOSYS && errno != EACCES) return 0;
    is_forbidden = true;
  }
  // Some containers forbid that call. No descriptor is kept: the program may close or reuse any.
  const int fd = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
  if (fd < 0) return 0;
  const ssize_t count = pread(fd, out, size, static_cast<off_t>(address));
  close(fd);
  return std::max<ssize_t>(count, 0);
}

std::string SafeString(uintptr_t address, size_t limit) {
  std::string text(limit + 1, '\0');
  text.resize(SafeRead(address, text.data(), text.size()));
  const size_t end = text.find('\0');
  return end == std::string::npos ? "" : text.substr(0, end);
}

std::string ReadProcFile(const std::string& path) {
  std::string text;
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return text;
  char buffer[4096];
  for (ssize_t count = 0; (count = read(fd, buffer, sizeof buffer)) > 0;) {
    text.append(buffer, count);
  }
  close(fd);
  return text;
}

}  // namespace vramtrace
