#include "tracker/read/symbols/die.h"

#include <filesystem>

namespace vramtrace::symbols {
namespace {

Die Follow(Dwarf_Attribute* attribute) {
  Dwarf_Die target;
  return dwarf_formref_die(attribute, &target) != nullptr ? Die(target) : Die();
}

}  // namespace

bool Die::IsClass() const {
  const int kind = tag();
  return kind == DW_TAG_structure_type || kind == DW_TAG_class_type || kind == DW_TAG_union_type;
}

Die Die::child() const {
  Dwarf_Die result;
  return dwarf_child(raw(), &result) == 0 ? Die(result) : Die();
}

Die Die::sibling() const {
  Dwarf_Die result;
  return dwarf_siblingof(raw(), &result) == 0 ? Die(result) : Die();
}

Die Die::unit() const {
  Dwarf_Die result;
  return dwarf_diecu(raw(), &result, nullptr, nullptr) != nullptr ? Die(result) : Die();
}

Die Die::Reference(int attribute) const {
  Dwarf_Attribute value;
  return Follow(dwarf_attr(raw(), attribute, &value));
}

uint64_t Die::Address(int attribute) const {
  Dwarf_Attribute value;
  Dwarf_Addr address = 0;
  return dwarf_formaddr(dwarf_attr(raw(), attribute, &value), &address) == 0 ? address : 0;
}

Expression Die::ExpressionAt(int attribute, uint64_t pc) const {
  Dwarf_Attribute value;
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  if (dwarf_getlocation_addr(dwarf_attr(raw(), attribute, &value), pc, &operations, &count, 1) <
      1) {
    return {};
  }
  return {operations, count};
}

std::vector<std::pair<uint64_t, uint64_t>> Die::Ranges() const {
  std::vector<std::pair<uint64_t, uint64_t>> ranges;
  Dwarf_Addr base = 0;
  Dwarf_Addr begin = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t next = 0; (next = dwarf_ranges(raw(), next, &base, &begin, &end)) > 0;) {
    if (begin > 1) ranges.emplace_back(begin, end);  // Linkers put discarded code at 0 or 1.
  }
  return ranges;
}

std::string_view Die::Text(int attribute) const {
  Dwarf_Attribute value;
  const char* text = dwarf_formstring(dwarf_attr_integrate(raw(), attribute, &value));
  return text != nullptr ? text : "";
}

std::optional<uint64_t> Die::Number(int attribute) const {
  Dwarf_Attribute value;
  Dwarf_Word number = 0;
  if (dwarf_formudata(dwarf_attr_integrate(raw(), attribute, &value), &number) != 0) return {};
  return number;
}

std::string Die::File(int attribute) const {
  Dwarf_Attribute value;
  Dwarf_Word index = 0;
  if (dwarf_formudata(dwarf_attr_integrate(raw(), attribute, &value), &index) != 0) return "";
  // The index is into the files of the unit that has the attribute, which may be another's.
  Dwarf_Die owner;
  Dwarf_Files* files = nullptr;
  if (dwarf_cu_die(value.cu, &owner, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr) ==
          nullptr ||
      dwarf_getsrcfiles(&owner, &files, nullptr) != 0) {
    return "";
  }
  return Die(owner).Absolute(dwarf_filesrc(files, index, nullptr, nullptr));
}

Die Die::type() const {
  Dwarf_Attribute value;
  return Follow(dwarf_attr_integrate(raw(), DW_AT_type, &value));
}

Die Die::Declaration() const {
  Die die = *this;
  for (int i = 0; i < kMaxNesting; ++i) {
    Die next = die.Reference(DW_AT_abstract_origin);
    if (!next) next = die.Reference(DW_AT_specification);
    if (!next) break;
    die = next;
  }
  return die;
}

std::string Die::Absolute(const char* path) const {
  if (path == nullptr) return "";
  const std::filesystem::path folder(Text(DW_AT_comp_dir));
  return ((folder.is_absolute() ? folder : "") / path).lexically_normal();
}

}  // namespace vramtrace::symbols
