// What a Python object refers to, read without running Python code.
#pragma once

#include <algorithm>
#include <deque>
#include <exception>
#include <functional>
#include <vector>

#include "hooks/python/api.h"
#include "hooks/python/frames.h"
#include "tracker/shim/heap/heap_map.h"
#include "tracker/shim/heap/raw_graph.h"

namespace vramtrace::python {

class References {
 public:
  struct Traits {
    bool is_plain = false;  // Its instances hold no references, as strings do.
    bool is_array = false;  // NumPy's, which has no tp_traverse.
    bool is_module = false;
    bool is_optimizer = false;
    size_t native_bytes = 0;  // How much of an instance belongs to an extension's C struct.
  };

  References(const heap::RawGraph& graph, const heap::HeapMap& heap) : graph_(graph), heap_(heap) {}

  const Traits& TraitsOf(const Type* type);

  // An integer is how Python holds an address from ctypes or cuda-python. Else kNoNode.
  heap::NodeId TargetOf(Object* object) const;
  bool MayHoldBlock(Object* object);

  // Empty unless its type is an extension's.
  Range NativePartOf(const Object* object);

  // Memory from malloc that belongs to the object and need not be scanned, or 0.
  uintptr_t OwnDataOf(const Object* object);

  // Calls visit(referent, evidence) for each reference that the object holds.
  template <class Visit>
  void ForEach(Object* object, const Visit& visit) {
    struct Context {
      const Visit& visit;
      // A running frame is a root, so its generator would count these references a second time.
      std::vector<Object*> in_frame;
      std::exception_ptr error;
    } context{visit, Frame::SlotsIfRunning(object), nullptr};
    const Visitor relay = [](Object* referent, void* argument) {
      Context& context = *static_cast<Context*>(argument);
      try {  // Nothing may be thrown through the interpreter's frames.
        if (const auto slot = std::ranges::find(context.in_frame, referent);
            slot != context.in_frame.end()) {
          *slot = nullptr;
        } else if (referent != nullptr) {
          context.visit(referent, format::Evidence::kTraversed);
        }
        return 0;
      } catch (const std::bad_alloc&) {
        context.error = std::current_exception();
        return -1;
      }
    };
    if (py.PyObject_IS_GC(object) != 0 && object->type->traverse != nullptr)
      object->type->traverse(object, relay, &context);
    if (context.error) std::rethrow_exception(context.error);
    if (TraitsOf(object->type).is_array)
      ForEachInArray(object, [&](Object* referent) { visit(referent, format::Evidence::kExact); });
  }

  // Of a NumPy array, or null.
  Object* BaseOf(const Object* object);

 private:
  void ForEachInArray(const Object* object, const std::function<void(Object*)>& visit) const;

  const heap::RawGraph& graph_;
  const heap::HeapMap& heap_;
  WordMap<const Traits*> traits_by_type_;
  std::deque<Traits> traits_;
};

}  // namespace vramtrace::python
