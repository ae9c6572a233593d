// A binary's symbols by address. libdwfl searches them linearly, which is too slow for LibTorch.
#pragma once

#include <cstdint>
#include <string_view>

#include "tracker/read/symbols/elf_file.h"
#include "tracker/read/symbols/range_map.h"

namespace vramtrace::symbols {

class SymbolTable {
 public:
  using Symbols = RangeMap<const char*>;  // Mangled names, which live as long as the file.

  // Reads .symtab, or .dynsym if there is none.
  explicit SymbolTable(const ElfFile& file);

  const Symbols& functions() const { return functions_; }
  const Symbols& globals() const { return globals_; }
  const Symbols& thread_locals() const { return thread_locals_; }

  // Whether any mangled name has this identifier in it.
  bool Mentions(std::string_view identifier) const;

 private:
  Symbols functions_;
  Symbols globals_;
  Symbols thread_locals_;
  std::string_view names_;
};

}  // namespace vramtrace::symbols
