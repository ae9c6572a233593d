// The variables that a loop over folds assigns anew in each pass. They still hold the last fold's
// model as the next is built, and after the loop.
#pragma once

#include "tracker/common/format/snapshot.h"
#include "tracker/shim/folds/call_path.h"

namespace vramtrace::folds {

// Sets Edge::is_loop_variable and Edge::is_conditional for the variables of `loop`, of the loops
// around it, and of the calls beneath it, which belong to one pass whole.
void MarkLoopVariables(const CallPath& path, const Loop& loop, format::Snapshot& snapshot);

}  // namespace vramtrace::folds
