// The lists in which Python's collector keeps its objects. They are only read, and need the GIL.
#pragma once

#include <functional>
#include <optional>

#include "hooks/python/api.h"

namespace vramtrace::python {

class Collector {
 public:
  using Visit = std::function<void(Object*)>;

  // Nothing if the lists are not as expected.
  static std::optional<Collector> Find();

  // What gc.get_objects() lists, and then the frozen ones. No reference is taken.
  void ForEachObject(const Visit& visit) const;

  // Those that gc.freeze() has set aside.
  bool has_frozen_list() const { return frozen_ != nullptr; }
  void ForEachFrozen(const Visit& visit) const;

  // Whether a collection has begun. Its garbage is on none of the lists.
  bool IsCollecting() const;

  struct Generation;

 private:
  Collector(const Generation* youngest, const Generation* frozen)
      : youngest_(youngest), frozen_(frozen) {}

  const Generation* youngest_;
  const Generation* frozen_;
};

}  // namespace vramtrace::python
