#include "tracker/read/symbols/binary.h"

#include <cstdlib>
#include <utility>

#include "tracker/read/symbols/spelling.h"

namespace vramtrace::symbols {

Binary::Binary(std::unique_ptr<ElfFile> file, uint64_t build_time)
    : file_(std::move(file)),
      debug_file_(file_->HasDwarf() ? nullptr : file_->OpenDebugFile()),
      build_time_(build_time) {}

const SymbolTable& Binary::symbols() {
  if (!symbols_) {
    const bool is_separate = debug_file_ != nullptr && debug_file_->Section(".symtab") != nullptr;
    symbols_.emplace(is_separate ? *debug_file_ : *file_);
  }
  return *symbols_;
}

DebugInfo* Binary::debug_info() {
  if (!debug_info_ && HasDwarf()) debug_info_.emplace(debug_file_ ? *debug_file_ : *file_);
  return debug_info_ ? &*debug_info_ : nullptr;
}

const std::vector<format::SourceLine>& Binary::LinesAt(uint64_t position) {
  std::vector<format::SourceLine>& lines = lines_[position];
  if (!lines.empty()) return lines;
  if (DebugInfo* info = debug_info()) lines = info->LinesAt(position);
  if (lines.empty()) lines.emplace_back();
  // The symbol is the better name: minimal DWARF leaves out a static function's namespace.
  if (const auto* symbol = symbols().functions().Find(position)) {
    lines.back().function = FunctionName(symbol->value);
  }
  return lines;
}

std::optional<Binary::CfaRule> Binary::CfaRuleAt(uint64_t position) {
  if (eh_frame_ == nullptr) eh_frame_.reset(dwarf_getcfi_elf(file_->elf()));
  Dwarf_Frame* frame = nullptr;
  if (dwarf_cfi_addrframe(eh_frame_.get(), position, &frame) != 0) {
    Dwarf_CFI* debug_frame = HasDwarf() ? dwarf_getcfi(debug_info()->dwarf()) : nullptr;
    if (dwarf_cfi_addrframe(debug_frame, position, &frame) != 0) return {};
  }
  const std::unique_ptr<Dwarf_Frame, void (*)(void*)> owner(frame, std::free);
  Dwarf_Op* rule = nullptr;
  size_t count = 0;
  if (dwarf_frame_cfa(frame, &rule, &count) != 0 || count != 1 || rule->atom != DW_OP_bregx) {
    return {};
  }
  return CfaRule{static_cast<int>(rule->number), static_cast<int64_t>(rule->number2)};
}

}  // namespace vramtrace::symbols
