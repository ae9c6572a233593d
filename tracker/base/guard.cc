#include "tracker/base/guard.h"

#include <pthread.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>

namespace vramtrace {
namespace {

// It allocates nothing, because the cause may be a lack of memory.
void WriteLine(std::string_view message, std::string_view ending) {
  const auto part = [](std::string_view text) {
    return iovec{const_cast<char*>(text.data()), text.size()};
  };
  const std::array parts = {part("vramtrace: "), part(message), part(ending)};
  [[maybe_unused]] const ssize_t ignored = writev(STDERR_FILENO, parts.data(), parts.size());
}

[[gnu::constructor(101)]] void CountForks() {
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
