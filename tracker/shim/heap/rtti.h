// The dynamic type behind a vtable pointer, read without trusting that it is one.
#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>

#include "tracker/common/format/graph.h"
#include "tracker/shim/runtime/safe_read.h"
#include "tracker/shim/stack/modules.h"

namespace vramtrace::heap {

// The offset in a shared_ptr's control block of the object, of its pointer, or of a deleter.
inline constexpr size_t kObjectInControlBlock = 16;

struct DynamicType {
  std::string name;  // Mangled.
  format::NodeClass node_class = format::NodeClass::kOther;
  int64_t offset_to_top = 0;  // Negative for the vtable of a later base class.
  int64_t counted_base = -1;  // The offset of its c10::intrusive_ptr_target, if it has one.
  bool holds_object = false;  // A control block from make_shared.
};

class Rtti {
 public:
  explicit Rtti(const stack::ModuleList& modules) : modules_(modules) {}

  // Null if `word` is no vtable pointer.
  const DynamicType* TypeOf(uintptr_t word);

 private:
  std::string NameOf(uintptr_t type_info) const;
  void VisitBases(uintptr_t type_info, int64_t offset, int depth, DynamicType& type) const;

  const ReadingScope reading_;  // Shared by the many reads that each lookup makes.
  const stack::ModuleList& modules_;
  std::unordered_map<uintptr_t, DynamicType> types_;
};

}  // namespace vramtrace::heap
