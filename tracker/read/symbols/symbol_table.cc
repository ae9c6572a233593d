#include "tracker/read/symbols/symbol_table.h"

#include <cstring>
#include <string>

namespace vramtrace::symbols {

SymbolTable::SymbolTable(const ElfFile& file) {
  Elf_Scn* section = file.Section(".symtab");
  if (section == nullptr) section = file.Section(".dynsym");
  GElf_Shdr header;
  if (gelf_getshdr(section, &header) == nullptr) return;
  Elf_Data* symbols = elf_getdata(section, nullptr);
  const Elf_Data* names = elf_getdata(elf_getscn(file.elf(), header.sh_link), nullptr);
  if (symbols == nullptr || names == nullptr || names->d_buf == nullptr) return;
  names_ = std::string_view(static_cast<const char*>(names->d_buf), names->d_size);
  names_ = names_.substr(0, names_.rfind('\0') + 1);

  // Exported symbols come last in the table, and are the better name among aliases.
  for (int i = static_cast<int>(symbols->d_size / sizeof(Elf64_Sym)) - 1; i > 0; --i) {
    GElf_Sym symbol;
    if (gelf_getsym(symbols, i, &symbol) == nullptr) continue;
    if (symbol.st_shndx == SHN_UNDEF || symbol.st_name >= names_.size()) continue;
    const int type = GELF_ST_TYPE(symbol.st_info);
    Symbols* list = nullptr;
    if (type == STT_FUNC || type == STT_GNU_IFUNC) list = &functions_;
    if (type == STT_OBJECT) list = &globals_;
    if (type == STT_TLS) list = &thread_locals_;
    if (list == nullptr) continue;
    list->Add(symbol.st_value, symbol.st_value + symbol.st_size, &names_[symbol.st_name]);
  }
  functions_.Sort();
  globals_.Sort();
  thread_locals_.Sort();
}

bool SymbolTable::Mentions(std::string_view identifier) const {
  const std::string mangled = std::to_string(identifier.size()) + std::string(identifier);
  return !names_.empty() &&
         memmem(names_.data(), names_.size(), mangled.data(), mangled.size()) != nullptr;
}

}  // namespace vramtrace::symbols
