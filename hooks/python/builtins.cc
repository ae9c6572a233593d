#include "hooks/python/builtins.h"

#include <string_view>

namespace vramtrace::python {

Object* BuiltinFunction(const char* module, const char* function) {
  for (const BuiltinModule* entry = *py.PyImport_Inittab; entry->name != nullptr; ++entry) {
    if (std::string_view(entry->name) != module || entry->define == nullptr) continue;
    for (auto* method = FieldOf<MethodDef*>(entry->define(), offset::kModuleDefMethods);
         method->name != nullptr; ++method) {
      if (std::string_view(method->name) == function)
        return py.PyCFunction_NewEx(method, nullptr, nullptr);
    }
  }
  return nullptr;
}

}  // namespace vramtrace::python
