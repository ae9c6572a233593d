// A DWARF debugging information entry, as a value. What is absent or malformed reads as empty.
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace vramtrace::symbols {

// Bounds every walk along references, which a damaged file can make circular.
inline constexpr int kMaxNesting = 100;

using Expression = std::span<const Dwarf_Op>;

class Die {
 public:
  Die() = default;
  explicit Die(const Dwarf_Die& die) : die_(die) {}

  explicit operator bool() const { return die_.addr != nullptr; }
  // Unique among open files. Within a unit it rises in the order of a walk.
  const void* key() const { return die_.addr; }
  Dwarf_Die* raw() const { return *this ? &die_ : nullptr; }

  int tag() const { return *this ? dwarf_tag(&die_) : 0; }
  bool IsClass() const;
  Die child() const;
  Die sibling() const;
  Die unit() const;

  // These read this entry alone.
  bool Has(int attribute) const { return *this && dwarf_hasattr(&die_, attribute) != 0; }
  Die Reference(int attribute) const;
  uint64_t Address(int attribute) const;
  // The location expression that holds at `pc`.
  Expression ExpressionAt(int attribute, uint64_t pc) const;
  bool Contains(uint64_t pc) const { return *this && dwarf_haspc(&die_, pc) > 0; }
  std::vector<std::pair<uint64_t, uint64_t>> Ranges() const;

  // These also read the entries that this one is an instance or the definition of.
  std::string_view Text(int attribute) const;
  std::optional<uint64_t> Number(int attribute) const;
  // An absolute path where the unit's folder is known.
  std::string File(int attribute) const;
  std::string_view name() const { return Text(DW_AT_name); }
  Die type() const;

  // The entry that this one is an instance or the definition of, or itself.
  Die Declaration() const;

  // For a unit: `path` as seen from the folder that it was compiled in.
  std::string Absolute(const char* path) const;

 private:
  mutable Dwarf_Die die_ = {};  // libdw caches the abbreviation in it.
};

}  // namespace vramtrace::symbols
