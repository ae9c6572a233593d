// An executable or shared library on disk. Its symbols and DWARF are read when first asked for.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "tracker/common/format/names.h"
#include "tracker/read/symbols/debug_info.h"
#include "tracker/read/symbols/elf_file.h"
#include "tracker/read/symbols/symbol_table.h"

namespace vramtrace::symbols {

class Binary {
 public:
  // The canonical frame address is the register `base` plus `offset`.
  struct CfaRule {
    int base;
    int64_t offset;
  };

  // `build_time` is in microseconds since the Unix epoch.
  Binary(std::unique_ptr<ElfFile> file, uint64_t build_time);

  const ElfFile& file() const { return *file_; }
  uint64_t build_time() const { return build_time_; }
  bool HasDwarf() const { return debug_file_ != nullptr || file_->HasDwarf(); }
  const SymbolTable& symbols();
  // Null if it has no DWARF.
  DebugInfo* debug_info();

  // The inlined calls at `position`, innermost first, then the function. Never empty.
  const std::vector<format::SourceLine>& LinesAt(uint64_t position);

  // Empty if there is no rule, or if it is not that simple.
  std::optional<CfaRule> CfaRuleAt(uint64_t position);

 private:
  std::unique_ptr<ElfFile> file_;
  std::unique_ptr<ElfFile> debug_file_;
  uint64_t build_time_;
  std::optional<SymbolTable> symbols_;
  std::optional<DebugInfo> debug_info_;
  std::unique_ptr<Dwarf_CFI, int (*)(Dwarf_CFI*)> eh_frame_{nullptr, dwarf_cfi_end};
  absl::node_hash_map<uint64_t, std::vector<format::SourceLine>> lines_;
};

}  // namespace vramtrace::symbols
