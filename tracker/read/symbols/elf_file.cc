#include "tracker/read/symbols/elf_file.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

#include <filesystem>
#include <utility>

#include "absl/strings/escaping.h"

namespace vramtrace::symbols {
namespace {

constexpr const char* kDebugFolder = "/usr/lib/debug";

}  // namespace

std::unique_ptr<ElfFile> ElfFile::Open(const std::string& path) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) return nullptr;
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return nullptr;
  elf_version(EV_CURRENT);
  std::unique_ptr<ElfFile> file(
      new ElfFile(path, descriptor, elf_begin(descriptor, ELF_C_READ_MMAP, nullptr)));
  if (gelf_getclass(file->elf_) != ELFCLASS64) return nullptr;
  return file;
}

ElfFile::ElfFile(std::string path, int descriptor, Elf* elf)
    : path_(std::move(path)), descriptor_(descriptor), elf_(elf) {}

ElfFile::~ElfFile() {
  elf_end(elf_);
  close(descriptor_);
}

std::string_view ElfFile::BuildId() const {
  const void* bytes = nullptr;
  const ssize_t size = dwelf_elf_gnu_build_id(elf_, &bytes);
  return size > 0 ? std::string_view(static_cast<const char*>(bytes), size) : "";
}

bool ElfFile::HasDwarf() const {
  return Section(".debug_info") != nullptr || Section(".zdebug_info") != nullptr;
}

std::string_view ElfFile::NameOf(const GElf_Shdr& header) const {
  size_t names = 0;
  if (elf_getshdrstrndx(elf_, &names) != 0) return "";
  const char* name = elf_strptr(elf_, names, header.sh_name);
  return name != nullptr ? name : "";
}

Elf_Scn* ElfFile::Section(std::string_view name) const {
  GElf_Shdr header;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf_, section)) != nullptr;) {
    if (gelf_getshdr(section, &header) == nullptr || header.sh_type == SHT_NOBITS) continue;
    if (NameOf(header) == name) return section;
  }
  return nullptr;
}

std::string_view ElfFile::SectionAt(uint64_t address) const {
  GElf_Shdr header;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf_, section)) != nullptr;) {
    if (gelf_getshdr(section, &header) == nullptr) continue;
    // .tbss takes no room, so its addresses are those of the sections after it.
    if ((header.sh_flags & (SHF_ALLOC | SHF_TLS)) != SHF_ALLOC) continue;
    if (address - header.sh_addr < header.sh_size) return NameOf(header);
  }
  return "";
}

uint32_t ElfFile::Checksum() const {
  size_t size = 0;
  const char* bytes = elf_rawfile(elf_, &size);
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes), size);
}

std::unique_ptr<ElfFile> ElfFile::OpenDebugFile() const {
  const std::string id(BuildId());
  if (!id.empty()) {
    const std::string hex = absl::BytesToHexString(id);
    auto file = Open(std::string(kDebugFolder) + "/.build-id/" + hex.substr(0, 2) + "/" +
                     hex.substr(2) + ".debug");
    if (file != nullptr && file->BuildId() == id) return file;
  }
  GElf_Word checksum = 0;
  const char* link = dwelf_elf_gnu_debuglink(elf_, &checksum);
  if (link == nullptr) return nullptr;
  std::error_code error;
  const std::string folder = std::filesystem::canonical(path_, error).parent_path();
  for (const std::string& place : {folder, folder + "/.debug", kDebugFolder + folder}) {
    auto file = Open(place + "/" + link);
    if (file == nullptr || !file->HasDwarf()) continue;
    if (id.empty() ? file->Checksum() == checksum : file->BuildId() == id) return file;
  }
  return nullptr;
}

}  // namespace vramtrace::symbols
