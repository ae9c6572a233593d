#include "tracker/shim/runtime/guard.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <new>
#include <span>

namespace vramtrace {
namespace {

constinit bool began_without_stderr = false;

// Once the program has closed it, the number may go to a file of its results. One that it redirects
// on purpose stays open across exec.
bool HasStderr() { return !began_without_stderr && fcntl(STDERR_FILENO, F_GETFD) == 0; }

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
  if (!HasStderr()) return;
  const auto part = [](std::string_view text) {
    return iovec{const_cast<char*>(text.data()), text.size()};
  };
  const std::array parts = {part("vramtrace: "), part(message), part(ending)};
  WriteWithoutSignals(parts);
}

}  // namespace

void NoteStderrAtStart() { began_without_stderr = fcntl(STDERR_FILENO, F_GETFD) < 0; }

void Warn(std::string_view message) { WriteLine(message, "\n"); }

void StopTracking(std::string_view reason) {
  if (internal::is_stopped.exchange(true)) return;
  WriteLine(reason, "; tracking has stopped, and the program runs on\n");
  if (on_stop != nullptr) on_stop(reason);
}

void StopTracking(const std::exception& cause) {
  StopTracking(dynamic_cast<const std::bad_alloc*>(&cause) != nullptr
                   ? "the tracker could get no more of the host's memory"
                   : cause.what());
}

}  // namespace vramtrace
