// Tells the search for folds when a parameter is made, and when one is trained. LibTorch holds no
// lock where it makes one, so a snapshot may be taken there.
#include <utility>

#include "hooks/loader/hook.h"
#include "hooks/loader/prefix_hook.h"
#include "hooks/python/fold_search.h"
#include "tracker/shim/runtime/address.h"
#include "tracker/shim/runtime/guard.h"
#include "tracker/shim/session/fold_detection.h"
#include "tracker/shim/stack/capture.h"

namespace vramtrace::torch_nn {
namespace {

namespace found = session::found;

VRAMTRACE_SYMBOL(version_counter, "_ZN5torch8autograd4impl15version_counterERKN2at6TensorE");
constexpr size_t kVersionInCounter = 16;  // After the vtable and the two counts.

uint32_t VersionOf(uintptr_t tensor) {
  const auto counter_of = reinterpret_cast<uintptr_t (*)(const uintptr_t*)>(version_counter.Find());
  const uintptr_t counter = counter_of != nullptr ? Load(counter_of(&tensor)) : 0;
  return counter != 0 ? Load<uint32_t>(counter + kVersionInCounter) : 0;
}

void AddNativeParameter(uintptr_t tensor) {
  const stack::DescribedStack stack = stack::Describe();
  if (!stack.python.frames.empty()) return;  // Python's loops all look alike from here.
  found::AddParameter(tensor, folds::NativeCallPath(stack.return_addresses));
}

// The TensorImpl that register_parameter is about to pass to set_requires_grad.
constinit thread_local uintptr_t registered = 0;

}  // namespace

// The arguments are the module, the name and the tensor.
VRAMTRACE_PREFIX_HOOK(RegisterParameter, "_ZN5torch2nn6Module18register_parameterE",
                      const loader::Arguments& arguments) {
  registered = Load(arguments[2]);
}

// Python's Parameter.__new__ calls this with the GIL, on any thread and for any device.
VRAMTRACE_HOOK(void, SetRequiresGrad, "_ZN3c1010TensorImpl17set_requires_gradEb", void* self,
               bool requires_grad) {
  if (found::IsOn()) {
    Guarded([&] {
      const uintptr_t tensor = AddressOf(self);
      if (std::exchange(registered, 0) == tensor) return AddNativeParameter(tensor);
      python::NoteIfParameter(tensor);
    });
  }
  VRAMTRACE_REAL(SetRequiresGrad)(self, requires_grad);
}

// AccumulateGrad calls this once for each parameter in each backward pass.
VRAMTRACE_HOOK(void*, MutableGrad, "_ZN3c1010TensorImpl12mutable_gradEv", void* self) {
  if (found::IsOn()) Guarded([&] { found::AddGradient(AddressOf(self), VersionOf); });
  return VRAMTRACE_REAL(MutableGrad)(self);
}

}  // namespace vramtrace::torch_nn
