#include "hooks/python/destroying.h"

#include <unwind.h>

namespace vramtrace::python {

bool IsAnotherThreadDestroying(const ObjectGraph& graph, const stack::ModuleList& list, pid_t own) {
  for (const auto& [id, root] : graph.raw.records) {
    if (root.kind != format::NodeKind::kNativeFrame || root.id == static_cast<uint64_t>(own) ||
        root.module == 0 || root.module > list.modules.size())
      continue;
    const uintptr_t return_address = list.modules[root.module - 1].bias + root.position + 1;
    const void* function = _Unwind_FindEnclosingFunction(reinterpret_cast<void*>(return_address));
    if (function != nullptr && graph.destructors.contains(AddressOf(function))) return true;
  }
  return false;
}

}  // namespace vramtrace::python
