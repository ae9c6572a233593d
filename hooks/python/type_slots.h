// The one thing that the shim changes in the interpreter's own data.
#pragma once

#include "hooks/python/api.h"

namespace vramtrace::python {

using Destructor = void (*)(Object*);

// Makes `hook` the type's destructor, and returns the previous one. If Python's public API does not
// confirm the slot's place, it changes nothing and returns null.
inline Destructor ReplaceDestructor(Type& type, Destructor hook) {
  constexpr int kDeallocSlot = 52;  // Py_tp_dealloc, of the stable ABI.
  const Destructor original = type.dealloc;
  if (py.PyType_GetSlot(&type, kDeallocSlot) != reinterpret_cast<void*>(original)) return nullptr;
  type.dealloc = hook;
  return original;
}

}  // namespace vramtrace::python
