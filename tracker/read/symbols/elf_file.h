// One ELF file, mapped for reading.
#pragma once

#include <gelf.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace vramtrace::symbols {

class ElfFile {
 public:
  // Null unless `path` is a readable 64-bit ELF file.
  static std::unique_ptr<ElfFile> Open(const std::string& path);
  ElfFile(const ElfFile&) = delete;
  ElfFile& operator=(const ElfFile&) = delete;
  ~ElfFile();

  Elf* elf() const { return elf_; }
  std::string_view BuildId() const;
  bool HasDwarf() const;

  // Null if there is none, or if it has no contents in this file.
  Elf_Scn* Section(std::string_view name) const;

  // The name of the section that is loaded at `address`, or "".
  std::string_view SectionAt(uint64_t address) const;

  // The separate file with this one's debug information, or null. Only local files are tried.
  std::unique_ptr<ElfFile> OpenDebugFile() const;

 private:
  ElfFile(std::string path, int descriptor, Elf* elf);
  std::string_view NameOf(const GElf_Shdr& header) const;
  uint32_t Checksum() const;

  std::string path_;
  int descriptor_;  // libdw finds split and supplementary files through it.
  Elf* elf_;
};

}  // namespace vramtrace::symbols
