// A binary's DWARF. Each unit is walked once, when it is first needed: libdw's own look-ups walk
// the unit for every query, and one that includes LibTorch has a million entries.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "tracker/common/format/names.h"
#include "tracker/read/symbols/die.h"
#include "tracker/read/symbols/elf_file.h"
#include "tracker/read/symbols/range_map.h"

namespace vramtrace::symbols {

class DebugInfo {
 public:
  explicit DebugInfo(const ElfFile& file);

  Dwarf* dwarf() const { return dwarf_.get(); }

  // The function at `pc`, then the blocks and inlined calls in it that hold `pc`, outermost first.
  std::vector<Die> ScopesAt(uint64_t pc);

  // The inlined calls at `pc`, innermost first, then the function. Empty if no unit has `pc`.
  std::vector<format::SourceLine> LinesAt(uint64_t pc);

  // False for a unit that has only functions and lines, as from -g1.
  bool HasTypes(const Die& unit) { return Index(unit).has_types; }

  // Tidy, with the namespaces, classes and functions around it.
  const std::string& QualifiedName(const Die& die, int depth = 0);

  // The variable that starts at an address, or at an offset into the thread-local data.
  Die GlobalAt(uint64_t address);
  Die ThreadLocalAt(uint64_t offset);

  // The definitions of classes with this unqualified name, whatever their template arguments.
  std::vector<Die> ClassesNamed(std::string_view identifier);

 private:
  struct Member {
    const void* key;
    int32_t parent;  // An index into the same list, or -1.
  };
  struct UnitIndex {
    RangeMap<Die> functions;
    std::vector<Member> members;  // Everything that has a qualified name, by key.
    bool has_types = false;
  };
  struct Unit {
    Die lines;    // Has the ranges and the line table.
    Die entries;  // The same, unless the DWARF is split.
  };

  const UnitIndex& Index(const Die& unit);
  void IndexChildren(const Die& scope, int32_t parent, int depth, UnitIndex& index);
  void IndexVariable(const Die& variable);
  void IndexAll();
  Die ParentOf(const Die& die);
  std::string FunctionNameOf(const Die& function);

  std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf_;
  std::vector<Unit> units_;
  RangeMap<Unit> units_by_address_;
  bool is_all_indexed_ = false;
  absl::node_hash_map<const void*, UnitIndex> indexes_;
  absl::node_hash_map<const void*, std::string> names_;
  absl::flat_hash_map<uint64_t, Die> globals_;
  absl::flat_hash_map<uint64_t, Die> thread_locals_;
  absl::flat_hash_map<std::string_view, std::vector<Die>> classes_;
};

}  // namespace vramtrace::symbols
