#include "hooks/python/destroying.h"

#include <unwind.h>

#include <algorithm>
#include <set>

#include "hooks/python/objects.h"

namespace vramtrace::python {

bool IsAnotherThreadDestroying(const snapshot::RawGraph& graph, std::span<Object* const> tracked,
                               pid_t own) {
  const auto list = stack::CurrentModules();
  std::set<uintptr_t> running;
  for (const auto& [id, root] : graph.records) {
    if (root.kind != format::NodeKind::kNativeFrame || root.id == static_cast<uint64_t>(own) ||
        root.module == 0 || root.module > list->modules.size())
      continue;
    const uintptr_t return_address = list->modules[root.module - 1].bias + root.position + 1;
    running.insert(
        AddressOf(_Unwind_FindEnclosingFunction(reinterpret_cast<void*>(return_address))));
  }
  running.erase(0);
  return !running.empty() && std::any_of(tracked.begin(), tracked.end(), [&](Object* object) {
    return Has(object, kTypeSubclass) &&
           running.contains(AddressOf(static_cast<Type*>(object)->dealloc));
  });
}

}  // namespace vramtrace::python
