#include "hooks/python/builtins.h"

#include <string_view>

namespace vramtrace::python {
namespace {

constexpr size_t kMethodsOfModule = 64;  // In PyModuleDef.

// PyGC_Head, which comes before each object that the collector knows. Low bits are flags.
struct Link {
  uintptr_t next_and_flags;
  uintptr_t previous_and_flags;

  Link* next() const { return reinterpret_cast<Link*>(next_and_flags & ~uintptr_t{3}); }
  Link* previous() const { return reinterpret_cast<Link*>(previous_and_flags & ~uintptr_t{3}); }
};

// The collector has three of these in a row, the youngest first.
struct Generation {
  Link head;
  int threshold;
  int count;
};
constexpr int kGenerations = 3;

// A new object is the last of the youngest generation, so its link leads to that one's head.
const Generation* Generations() {
  Object* newest = py.PyList_New(0);
  if (newest == nullptr) return nullptr;
  const Link* head = reinterpret_cast<Link*>(newest)[-1].next();
  py.Py_DecRef(newest);
  return reinterpret_cast<const Generation*>(head);
}

}  // namespace

Object* BuiltinFunction(const char* module, const char* function) {
  for (const BuiltinModule* entry = *py.PyImport_Inittab; entry->name != nullptr; ++entry) {
    if (std::string_view(entry->name) != module || entry->define == nullptr) continue;
    for (auto* method = FieldOf<MethodDef*>(entry->define(), kMethodsOfModule);
         method->name != nullptr; ++method) {
      if (std::string_view(method->name) == function)
        return py.PyCFunction_NewEx(method, nullptr, nullptr);
    }
  }
  return nullptr;
}

std::vector<Object*> TrackedObjects() {
  const Generation* generations = Generations();
  if (generations == nullptr) return {};
  std::vector<Object*> objects;
  for (int i = 0; i < kGenerations; ++i) {
    const Link* head = &generations[i].head;
    const std::optional<Link> first = SafeLoad<Link>(AddressOf(head->next()));
    if (!first || first->previous() != head) return {};
    for (Link* link = head->next(); link != head; link = link->next()) {
      auto* object = reinterpret_cast<Object*>(link + 1);
      if (object->references != 0) objects.push_back(object);  // Else it is being destroyed.
    }
  }
  return objects;
}

bool IsCollecting() {
  // The flag follows a pointer to the youngest (before 3.14), the frozen one, and statistics.
  constexpr size_t kStatisticsBytes = 24;
  const size_t flag = (kGenerations + 1) * sizeof(Generation) + (py.layout.minor < 14 ? 8 : 0) +
                      kGenerations * kStatisticsBytes;
  const Generation* generations = Generations();
  return generations != nullptr && FieldOf<int>(generations, flag) == 1;
}

}  // namespace vramtrace::python
