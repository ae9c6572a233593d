#include "hooks/python/greenlets.h"

#include "tracker/shim/stack/modules.h"

namespace vramtrace::python {

bool HasGreenlets() { return stack::CurrentModules()->FindByPrefix("_greenlet.") != nullptr; }

uintptr_t CurrentGreenlet() {
  const Thread* thread = IsRunning() ? py.PyGILState_GetThisThreadState() : nullptr;
  return thread != nullptr && HasGreenlets() ? GreenletOf(Frame::InnermostOf(thread)) : 0;
}

}  // namespace vramtrace::python
