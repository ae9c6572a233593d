// Python's roots: modules, their classes, threads' and greenlets' frames, and the interpreter.
#pragma once

#include <sys/types.h>

#include <cstdint>

#include "hooks/python/collector.h"
#include "hooks/python/object_graph.h"

namespace vramtrace::python {

// The thread that a snapshot is for.
struct Caller {
  const Thread* thread;  // Null for one that Python does not know. The main one then stands in.
  pid_t id;
  uintptr_t returning_frame;
};

void AddRoots(ObjectGraph& graph, const Caller& caller, const Collector& collector);

}  // namespace vramtrace::python
