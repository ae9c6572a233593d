#include "hooks/python/destroying.h"

#include <unwind.h>

#include <algorithm>
#include <span>

#include "hooks/python/frames.h"

namespace vramtrace::python {
namespace {

// A thread's state has its pthread_t, at a place that differs between versions.
bool RunsPython(uintptr_t thread_pointer) {
  for (Thread* thread = py.PyInterpreterState_ThreadHead(py.PyInterpreterState_Get());
       thread != nullptr; thread = py.PyThreadState_Next(thread)) {
    const std::span words(reinterpret_cast<const uintptr_t*>(thread), py.layout.thread.size / 8);
    if (Frame::InnermostOf(thread) && std::ranges::find(words, thread_pointer) != words.end())
      return true;
  }
  return false;
}

}  // namespace

bool IsAnotherThreadDestroying(const ObjectGraph& graph, const stack::ModuleList& list, pid_t own) {
  for (const auto& [id, root] : graph.raw.records) {
    if (root.kind != format::NodeKind::kNativeFrame || root.id == static_cast<uint64_t>(own) ||
        root.module == 0 || root.module > list.modules.size())
      continue;
    const uintptr_t return_address = list.modules[root.module - 1].bias + root.position + 1;
    const void* function = _Unwind_FindEnclosingFunction(reinterpret_cast<void*>(return_address));
    if (function != nullptr && graph.destructors.contains(AddressOf(function))) return true;
  }
  return std::ranges::any_of(graph.raw.unwalked_threads, RunsPython);
}

}  // namespace vramtrace::python
