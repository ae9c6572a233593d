// The name that a file has until it is whole.
#pragma once

#include <string>

namespace vramtrace::format {

class Temporary {
 public:
  // Makes an empty file beside `path`, which only its owner can read.
  explicit Temporary(const std::string& path);
  Temporary(const Temporary&) = delete;
  Temporary& operator=(const Temporary&) = delete;
  ~Temporary();  // Removes the file, unless it was renamed.

  // The caller closes it. If it is negative, error() says why.
  int fd() const { return fd_; }
  int error() const { return error_; }

  // Returns 0 or an errno.
  int RenameTo(const std::string& path);

  // For the command, which calls ListAll() before it starts a thread. A signal handler may then
  // call RemoveAll(), and must end the process: whoever makes another waits for ever.
  static void ListAll();
  static void RemoveAll();

 private:
  std::string name_;
  int fd_ = -1;
  int error_ = 0;
  bool exists_ = false;
  Temporary* next_ = nullptr;
};

}  // namespace vramtrace::format
