// Freeing a tensor lets go of the GIL, so a snapshot often finds a busy thread doing just that.
#pragma once

#include <sys/types.h>

#include "hooks/python/object_graph.h"

namespace vramtrace::python {

// Whether a thread other than `own` may be in the destructor of one of the classes that were found.
// It needs the native frames in the graph.
bool IsAnotherThreadDestroying(const ObjectGraph& graph, const stack::ModuleList& list, pid_t own);

}  // namespace vramtrace::python
