#include "tracker/report/export/output.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace vramtrace::exports {

Output::Output(std::string path) : path_(std::move(path)) {
  struct stat info = {};
  int fd = -1;
  if (path_ == "-") {
    fd = dup(STDOUT_FILENO);
  } else if (stat(path_.c_str(), &info) == 0 && !S_ISREG(info.st_mode)) {
    fd = open(path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR);
  } else {
    // A link stays, and what it leads to is replaced.
    if (char* target = realpath(path_.c_str(), nullptr)) {
      path_ = target;
      std::free(target);
    }
    fd = temporary_.emplace(path_).fd();
    errno = temporary_->error();
  }
  if (fd >= 0) file_ = fdopen(fd, "w");
  if (file_ == nullptr) error_ = errno;
}

Output::~Output() {
  if (file_ != nullptr) std::fclose(file_);
}

absl::Status Output::status() const {
  if (error_ == 0) return absl::OkStatus();
  return absl::UnavailableError(path_ + ": cannot be written: " + std::strerror(error_));
}

void Output::Write(std::string_view bytes) {
  if (error_ == 0 && fwrite_unlocked(bytes.data(), 1, bytes.size(), file_) != bytes.size())
    error_ = errno;
}

absl::Status Output::Finish() {
  if (file_ != nullptr && std::fclose(std::exchange(file_, nullptr)) != 0 && error_ == 0)
    error_ = errno;
  if (error_ == 0 && temporary_) error_ = temporary_->RenameTo(path_);
  return status();
}

}  // namespace vramtrace::exports
