// The process's writable mappings.
#pragma once

#include <vector>

#include "tracker/stack/modules.h"

namespace vramtrace::snapshot {

struct Mapping {
  stack::Range range;
  bool is_anonymous = false;
  bool is_main_heap = false;
  bool is_main_stack = false;
};

class MemoryMap {
 public:
  MemoryMap();

  const std::vector<Mapping>& mappings() const { return mappings_; }
  const Mapping* Find(uintptr_t address) const;

 private:
  std::vector<Mapping> mappings_;
};

}  // namespace vramtrace::snapshot
