// What the other end of a stream can show.
#pragma once

#include <cstddef>

namespace vramtrace::cli {

// It is a terminal that can move its cursor.
bool IsScreen(int fd);

// On a screen unless NO_COLOR is set, and anywhere if FORCE_COLOR is and NO_COLOR is not.
bool HasColour(int fd);

struct ScreenSize {
  size_t columns = 80;
  size_t lines = 24;
};

ScreenSize SizeOfScreen(int fd);

// Whether this process may draw on that terminal: one that runs in the background may not.
bool IsInForeground(int fd);

}  // namespace vramtrace::cli
