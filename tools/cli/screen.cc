#include "tools/cli/screen.h"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "absl/strings/str_replace.h"
#include "tools/cli/interrupt.h"

namespace vramtrace::cli {
namespace {

// The alternate screen, with no cursor, and no wrapping of characters that are wider than counted.
constexpr std::string_view kEnter = "\x1b[?1049h\x1b[?25l\x1b[?7l";
constexpr std::string_view kLeave = "\x1b[0m\x1b[?7h\x1b[?25h\x1b[?1049l";
constexpr std::array kSignals = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH};

void Write(std::string_view text) {
  while (!text.empty()) {
    const ssize_t count = write(STDOUT_FILENO, text.data(), text.size());
    if (count < 0 && errno != EINTR) return;
    if (count > 0) text.remove_prefix(count);
  }
}

void OnSignal(int signal) {
  if (signal == SIGWINCH) return;
  const int error = errno;
  Write(kLeave);
  if (signal == SIGTSTP) {
    std::raise(SIGSTOP);
    Write(kEnter);
  } else {
    EndBy(signal);
  }
  errno = error;
}

}  // namespace

Screen::Screen() {
  for (const int signal : kSignals) {
    if (std::signal(signal, OnSignal) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
  Write(kEnter);
}

Screen::~Screen() {
  Write(kLeave);
  for (const int signal : kSignals) {
    if (std::signal(signal, SIG_DFL) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
}

void Screen::Show(std::string_view frame) {
  if (frame.ends_with('\n')) frame.remove_suffix(1);
  Write("\x1b[H" + absl::StrReplaceAll(std::string(frame), {{"\n", "\x1b[K\r\n"}}) + "\x1b[J");
}

}  // namespace vramtrace::cli
