#include "hooks/python/collector.h"

#include <algorithm>

#include "tracker/shim/runtime/safe_read.h"

namespace vramtrace::python {

// PyGC_Head, which comes before each object that the collector knows. Low bits are flags.
struct GcLink {
  uintptr_t next_and_flags;
  uintptr_t previous_and_flags;

  GcLink* next() const { return reinterpret_cast<GcLink*>(next_and_flags & ~uintptr_t{3}); }
  GcLink* previous() const { return reinterpret_cast<GcLink*>(previous_and_flags & ~uintptr_t{3}); }
};

constexpr int kGenerations = 3;

// The collector has three in a row, the youngest first.
struct Collector::Generation {
  GcLink head;
  int threshold;
  int count;

  bool IsList() const {
    const std::optional<GcLink> first = SafeLoad<GcLink>(AddressOf(head.next()));
    return first && first->previous() == &head;
  }

  void ForEach(const Visit& visit) const {
    for (GcLink* link = head.next(); link != &head; link = link->next()) {
      auto* object = reinterpret_cast<Object*>(link + 1);
      if (object->references != 0) visit(object);  // Else it is being destroyed.
    }
  }

  const Generation* Frozen() const {
    return reinterpret_cast<const Generation*>(AddressOf(this) + py.layout.collector.frozen);
  }
};

// A new object is the last of the youngest generation, so its link leads to that one's head.
std::optional<Collector> Collector::Find() {
  Object* newest = py.PyList_New(0);
  if (newest == nullptr) return std::nullopt;
  const auto* youngest =
      reinterpret_cast<Generation*>(reinterpret_cast<GcLink*>(newest)[-1].next());
  py.Py_DecRef(newest);
  if (!std::all_of(youngest, youngest + kGenerations, std::mem_fn(&Generation::IsList)))
    return std::nullopt;
  return Collector(youngest, youngest->Frozen()->IsList() ? youngest->Frozen() : nullptr);
}

void Collector::ForEachObject(const Visit& visit) const {
  for (int i = 0; i < kGenerations; ++i) youngest_[i].ForEach(visit);
  ForEachFrozen(visit);
}

void Collector::ForEachFrozen(const Visit& visit) const {
  if (frozen_ != nullptr) frozen_->ForEach(visit);
}

bool Collector::IsCollecting() const {
  return FieldOf<int>(youngest_, py.layout.collector.is_collecting) == 1;
}

}  // namespace vramtrace::python
