#include "hooks/cuda/callers.h"

#include <span>
#include <string>

#include "tracker/shim/stack/modules.h"
#include "tracker/shim/stack/unwind.h"

namespace vramtrace::cuda {
namespace {

template <class Test>
bool CallerIs(Test test) {
  const auto modules = stack::CurrentModules();
  const auto room = std::make_unique_for_overwrite<stack::Walk>();  // The stack may be small.
  stack::Walk& walk = *room;
  stack::Unwind(stack::WalkStart(__builtin_frame_address(0)), walk);
  for (const uintptr_t frame : std::span(walk.return_addresses.data(), walk.depth)) {
    const stack::LoadedModule* module = modules->Find(frame);
    if (module == nullptr) return false;
    if (!module->is_shim && !module->name().starts_with("libcuda")) return test(*module);
  }
  return false;
}

}  // namespace

bool IsCalledByTorch() {
  return CallerIs([](auto& module) { return module.name().starts_with("libc10_cuda"); });
}

bool IsCalledByProgram() {
  return CallerIs([](auto& module) {
    return module.file.path == stack::ProgramPath() || module.name().starts_with("libffi");
  });
}

}  // namespace vramtrace::cuda
