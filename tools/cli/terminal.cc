#include "tools/cli/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdlib>
#include <string_view>

namespace vramtrace::cli {
namespace {

std::string_view Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

bool IsScreen(int fd) {
  return isatty(fd) != 0 && !Variable("TERM").empty() && Variable("TERM") != "dumb";
}

bool HasColour(int fd) {
  const bool is_forced = !Variable("FORCE_COLOR").empty() && Variable("FORCE_COLOR") != "0";
  return Variable("NO_COLOR").empty() && (is_forced || IsScreen(fd));
}

ScreenSize SizeOfScreen(int fd) {
  winsize size{};
  if (ioctl(fd, TIOCGWINSZ, &size) != 0 || size.ws_col == 0 || size.ws_row == 0) return {};
  return {size.ws_col, size.ws_row};
}

bool IsInForeground(int fd) {
  const pid_t group = tcgetpgrp(fd);
  return group <= 0 || group == getpgrp();
}

}  // namespace vramtrace::cli
