// Owns a file descriptor. With a negative one, each call fails.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <string_view>
#include <utility>

namespace vramtrace {

class Descriptor {
 public:
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { Close(); }

  int get() const { return fd_; }

  // Whether the file has all those bytes.
  bool ReadAt(size_t offset, void* bytes, size_t size) const {
    return std::cmp_equal(pread(fd_, bytes, size, static_cast<off_t>(offset)), size);
  }

  // These two return 0 or an errno. NFS sends what was written, and may fail, on closing.
  int WriteAt(size_t offset, std::string_view bytes) const {
    for (size_t done = 0; done < bytes.size();) {
      const ssize_t count =
          pwrite(fd_, &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
      if (count < 0 && errno != EINTR) return errno;
      if (count > 0) done += count;
    }
    return 0;
  }
  int Close() { return fd_ < 0 || close(std::exchange(fd_, -1)) == 0 ? 0 : errno; }

 private:
  int fd_;
};

}  // namespace vramtrace
