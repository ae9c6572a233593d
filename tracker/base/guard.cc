#include "tracker/base/guard.h"

#include <pthread.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <optional>
#include <span>
#include <utility>

namespace vramtrace {
namespace {

using FileId = std::pair<dev_t, ino_t>;
constinit std::optional<FileId> first_stderr;

FileId StderrNow() {
  struct stat info {};
  return fstat(STDERR_FILENO, &info) == 0 ? FileId(info.st_dev, info.st_ino) : FileId();
}

// A pipe with no reader, or a file at its size limit, would otherwise end the program.
void WriteWithoutSignals(std::span<const iovec> parts) {
  sigset_t fatal;
  sigset_t original;
  sigset_t pending;
  sigemptyset(&fatal);
  sigaddset(&fatal, SIGPIPE);
  sigaddset(&fatal, SIGXFSZ);
  pthread_sigmask(SIG_BLOCK, &fatal, &original);
  sigpending(&pending);
  if (writev(STDERR_FILENO, parts.data(), static_cast<int>(parts.size())) < 0) {
    for (const int signal : {SIGPIPE, SIGXFSZ}) {
      if (sigismember(&pending, signal) == 1) sigdelset(&fatal, signal);  // The program's own.
    }
    const timespec now{};
    sigtimedwait(&fatal, nullptr, &now);
  }
  pthread_sigmask(SIG_SETMASK, &original, nullptr);
}

// It allocates nothing, because the cause may be a lack of memory.
void WriteLine(std::string_view message, std::string_view ending) {
  // Once the program has closed or replaced it, the descriptor may be a file of its results.
  if (first_stderr && *first_stderr != StderrNow()) return;
  const auto part = [](std::string_view text) {
    return iovec{const_cast<char*>(text.data()), text.size()};
  };
  const std::array parts = {part("vramtrace: "), part(message), part(ending)};
  WriteWithoutSignals(parts);
}

[[gnu::constructor(101)]] void Start() {
 first_stderr = StderrNow();
  pthread_atfork(nullptr, nullptr, [] { ++internal::fork_count; });
}

}  // namespace

void Warn(std::string_view message) { WriteLine(message, "\n"); }

void StopTracking(std::string_view reason) {
  if (!internal::is_stopped.exchange(true)) {
    WriteLine(reason, "; tracking has stopped, and the program runs on\n");
  }
}

}  // namespace vramtrace
