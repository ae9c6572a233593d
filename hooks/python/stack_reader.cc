#include "hooks/python/stack_reader.h"

#include "hooks/python/code_info.h"
#include "hooks/python/frames.h"
#include "hooks/python/models.h"
#include "hooks/python/objects.h"

namespace vramtrace::python {
namespace {

// Shutdown frees the frames of daemon threads that still run.
Frame InnermostFrame() {
  const Thread* thread = py.is_finalizing() == 0 ? py.PyGILState_GetThisThreadState() : nullptr;
  return thread != nullptr ? Frame::InnermostOf(thread) : Frame(0);
}

}  // namespace

uint64_t HashStack() {
  uint64_t hash = 0;
  uint32_t flags = 0;
  size_t depth = 0;
  for (Frame frame = InnermostFrame(); frame && depth++ < stack::kMaxPythonFrames;
       frame = frame.Caller()) {
    const Object* code = frame.code();
    const CodeInfo info = InfoOf(code);
    uint64_t word = (AddressOf(code) << 16) + frame.position() + (uint64_t{info.epoch} << 48);
    if ((info.flags & (kRunsModule | kBuildsModule)) != 0) {
      flags |= info.flags;
      // Each layer of a running model has its own stack. Of one being built, the class is enough,
      // as it is of the `ctx` in an autograd.Function's forward, which is new for each call.
      if (const Object* self = frame.FirstArgument()) {
        const bool is_layer = (info.flags & kRunsModule) != 0 && IsModule(self);
        word = stack::Mix(word, AddressOf(self->type) << 16 ^ (is_layer ? AddressOf(self) : 0));
      }
    }
    hash = stack::Mix(hash, word);
  }
  if ((flags & kBuildsModule) != 0) {
    ForgetModels();
  } else if (flags != 0) {
    hash = stack::Mix(hash, model_epoch.load(std::memory_order_relaxed));
  }
  return hash;
}

stack::PythonStack DescribeStack() {
  stack::PythonStack stack;
  const Object* model = nullptr;
  const Object* running_model = nullptr;
  const Object* layer = nullptr;
  bool is_building = false;
  for (Frame frame = InnermostFrame(); frame && stack.frames.size() < stack::kMaxPythonFrames;
       frame = frame.Caller()) {
    const Object* code = frame.code();
    stack::PythonFrame described{FunctionNameOf(code), FileOf(code), frame.Line(), frame.IsEntry()};
    const uint32_t flags = InfoOf(code).flags;
    is_building |= (flags & kBuildsModule) != 0;
    if (((flags & (kRunsModule | kBuildsModule)) != 0 ||
         described.function.ends_with("__init__")) &&
        IsModule(frame.FirstArgument())) {
      model = frame.FirstArgument();
      if ((flags & kRunsModule) != 0) running_model = model;
      if (layer == nullptr) layer = model;
      if (!IsWrapper(model)) stack.model = model->type->name;
    }
    stack.frames.push_back(std::move(described));
  }
  if (model != nullptr && model == running_model && !is_building)
    stack.layer = LayerName(model, layer);
  return stack;
}

}  // namespace vramtrace::python
