// Reads a code object's jumps and variables. Opcodes are known by the names that the running
// interpreter gives them, so no table of ours goes out of date.
#pragma once

#include <memory>

#include "hooks/python/frames.h"
#include "tracker/shim/folds/control_flow.h"

namespace vramtrace::python {

// It needs the GIL and a QuietScope. Null if the code cannot be read.
std::shared_ptr<const folds::ControlFlow> FlowOf(Object* code);

// The index in `flow` of the instruction that the frame is at. It needs no GIL.
inline size_t PositionIn(const folds::ControlFlow& flow, const Frame& frame) {
  return flow.IndexAt(frame.Offset());
}

}  // namespace vramtrace::python
