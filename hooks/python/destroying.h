// Freeing a tensor lets go of the GIL, so a snapshot often finds a busy thread doing just that.
#pragma once

#include <sys/types.h>

#include <span>

#include "hooks/python/api.h"
#include "tracker/snapshot/raw_graph.h"

namespace vramtrace::python {

// Whether a thread other than `own` is in the destructor of one of the classes among `tracked`.
// It needs the native frames in the graph.
bool IsAnotherThreadDestroying(const snapshot::RawGraph& graph, std::span<Object* const> tracked,
                               pid_t own);

}  // namespace vramtrace::python
