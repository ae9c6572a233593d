// Reads types from the DWARF of one snapshot's modules.
#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "tracker/read/symbols/modules.h"
#include "tracker/read/symbols/type.h"

namespace vramtrace::symbols {

class Types {
 public:
  explicit Types(const Modules& modules) : modules_(modules) {}

  // Sees through typedefs and qualifiers, and from a declaration to its definition. What cannot be
  // read is opaque.
  const Type& Get(const TypeRef& ref, int depth = 0);

  // The class with this tidy name. Null if no module defines it, or if two classes share the name.
  const Type* Find(const std::string& name);

  // The element of a pointer, an array or a container.
  const Type& ElementOf(const Type& type);

  // A pair as a map shows it: the value stands for the whole entry.
  const Type& EntryOf(const Type& pair);

 private:
  TypeRef Definition(const std::string& name, DebugInfo* first);
  void Read(Type& type, int depth);
  void ReadArray(Type& type, int depth);
  void ReadClass(Type& type, int depth);

  const Modules& modules_;
  const Type opaque_;
  absl::node_hash_map<const void*, Type> types_;
  absl::node_hash_map<const Type*, Type> entries_;
  absl::flat_hash_map<const void*, const Type*> aliases_;
  absl::flat_hash_map<std::string, const Type*> by_name_;
};

}  // namespace vramtrace::symbols
