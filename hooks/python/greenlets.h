// Greenlets take turns on one thread, each with its own chain of frames. None of this needs the
// GIL.
#pragma once

#include <cstdint>

#include "hooks/python/frames.h"

namespace vramtrace::python {

// Whether the program has loaded the greenlet module. Call inside Guarded().
bool HasGreenlets();

// A greenlet is known by the address of its outermost frame, for as long as that runs.
inline uintptr_t GreenletOf(Frame frame) {
  while (frame && frame.Caller()) frame = frame.Caller();
  return frame.address();
}

// 0 if the program has no greenlets, or this one has no frame. Call inside Guarded().
uintptr_t CurrentGreenlet();

}  // namespace vramtrace::python
