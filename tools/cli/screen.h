// The terminal's alternate screen, on standard output. It is left again however the process ends.
#pragma once

#include <string_view>

namespace vramtrace::cli {

// One at a time. A change of size, or a return to the foreground, interrupts a sleep.
class Screen {
 public:
  Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  // Draws over the last frame, so that nothing flickers. The frame must fit.
  static void Show(std::string_view frame);
};

}  // namespace vramtrace::cli
