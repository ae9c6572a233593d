// The process, held still for a snapshot. Nothing here needs a lock or another thread later, so a
// copy of the process can search it.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "tracker/shim/heap/python_heap.h"
#include "tracker/shim/heap/threads.h"
#include "tracker/shim/stack/modules.h"

namespace vramtrace::heap {

struct StillProcess {
  std::shared_ptr<const stack::ModuleList> modules;
  std::vector<ThreadState> threads;
  PythonHeap* python = nullptr;  // Null if there is no interpreter, or it cannot be read.
  std::string python_gap;        // Why it cannot.
};

// Calls `work` with the GIL taken and other threads waiting in malloc, perhaps on a thread of ours.
void WhileStill(const std::function<void(const StillProcess&)>& work);

}  // namespace vramtrace::heap
