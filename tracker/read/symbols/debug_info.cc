#include "tracker/read/symbols/debug_info.h"

#include <algorithm>
#include <optional>

#include "tracker/read/symbols/spelling.h"

namespace vramtrace::symbols {
namespace {

// The constant that an operation pushes, which DWARF 5 may keep in a table.
std::optional<uint64_t> ConstantOf(Dwarf_Attribute& location, const Dwarf_Op& operation) {
  switch (operation.atom) {
    case DW_OP_addr:
    case DW_OP_const4u:
    case DW_OP_const8u:
    case DW_OP_constu:
      return operation.number;
    case DW_OP_addrx:
    case DW_OP_constx:
    case DW_OP_GNU_addr_index:
    case DW_OP_GNU_const_index: {
      Dwarf_Attribute entry;
      uint64_t value = 0;
      if (dwarf_getlocation_attr(&location, &operation, &entry) != 0) return {};
      if (dwarf_formaddr(&entry, &value) != 0 && dwarf_formudata(&entry, &value) != 0) return {};
      return value;
    }
    default:
      return {};
  }
}

// A closure's class has no name, and has a call operator or a constructor that says what it is.
bool IsLambda(const Die& type) {
  for (Die member = type.child(); member; member = member.sibling()) {
    const std::string_view name = member.name();
    if (name.starts_with("operator()") || name.ends_with("<lambda>")) return true;
  }
  return false;
}

}  // namespace

DebugInfo::DebugInfo(const ElfFile& file)
    : dwarf_(dwarf_begin_elf(file.elf(), DWARF_C_READ, nullptr), dwarf_end) {
  Dwarf_CU* next = nullptr;
  uint8_t kind = 0;
  Dwarf_Die die;
  Dwarf_Die split;
  // .debug_aranges is optional, so the units' own ranges are used.
  while (dwarf_get_units(dwarf(), next, &next, nullptr, &kind, &die, &split) == 0) {
    const Unit unit = {Die(die), Die(kind == DW_UT_skeleton ? split : die)};
    units_.push_back(unit);
    for (const auto& [begin, end] : unit.lines.Ranges()) units_by_address_.Add(begin, end, unit);
  }
  units_by_address_.Sort();
}

const DebugInfo::UnitIndex& DebugInfo::Index(const Die& unit) {
  const auto [entry, is_new] = indexes_.try_emplace(unit.key());
  if (is_new) {
    IndexChildren(unit, -1, 0, entry->second);
    entry->second.functions.Sort();
  }
  return entry->second;
}

void DebugInfo::IndexChildren(const Die& scope, int32_t parent, int depth, UnitIndex& index) {
  if (depth > kMaxNesting) return;
  for (Die die = scope.child(); die; die = die.sibling()) {
    const int tag = die.tag();
    if (tag == DW_TAG_variable) IndexVariable(die);
    if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter) {
      index.has_types = index.has_types || die.type();
    }
    if (tag == DW_TAG_lexical_block) IndexChildren(die, parent, depth + 1, index);
    const bool is_scope = tag == DW_TAG_namespace || tag == DW_TAG_subprogram || die.IsClass();
    if (!is_scope && tag != DW_TAG_enumeration_type && tag != DW_TAG_typedef) continue;
    index.members.push_back({die.key(), parent});
    if (!is_scope) continue;
    const bool is_declaration = die.Has(DW_AT_declaration);
    if (tag == DW_TAG_subprogram) {
      if (is_declaration) continue;
      for (const auto& [begin, end] : die.Ranges()) index.functions.Add(begin, end, die);
    } else if (tag != DW_TAG_namespace && !is_declaration) {
      const std::string_view name = die.name();
      if (!name.empty()) classes_[name.substr(0, name.find('<'))].push_back(die);
    }
    IndexChildren(die, static_cast<int32_t>(index.members.size() - 1), depth + 1, index);
  }
}

void DebugInfo::IndexVariable(const Die& variable) {
  Dwarf_Attribute location;
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  if (dwarf_attr(variable.raw(), DW_AT_location, &location) == nullptr ||
      dwarf_getlocation(&location, &operations, &count) != 0 || count == 0) {
    return;
  }
  const std::optional<uint64_t> place = ConstantOf(location, operations[0]);
  if (!place) return;
  if (count == 1) {
    globals_.try_emplace(*place, variable);
  } else if (operations[1].atom == DW_OP_form_tls_address ||
             operations[1].atom == DW_OP_GNU_push_tls_address) {
    // The linker puts discarded variables at offset 0 too, and only the symbols tell them apart.
    const auto [entry, is_new] = thread_locals_.try_emplace(*place, variable);
    if (!is_new && entry->second.name() != variable.name()) entry->second = Die();
  }
}

void DebugInfo::IndexAll() {
  if (is_all_indexed_) return;
  is_all_indexed_ = true;
  for (const Unit& unit : units_) Index(unit.entries);
}

Die DebugInfo::GlobalAt(uint64_t address) {
  IndexAll();
  const auto found = globals_.find(address);
  return found != globals_.end() ? found->second : Die();
}

Die DebugInfo::ThreadLocalAt(uint64_t offset) {
  IndexAll();
  const auto found = thread_locals_.find(offset);
  return found != thread_locals_.end() ? found->second : Die();
}

std::vector<Die> DebugInfo::ClassesNamed(std::string_view identifier) {
  IndexAll();
  const auto found = classes_.find(identifier);
  return found != classes_.end() ? found->second : std::vector<Die>();
}

Die DebugInfo::ParentOf(const Die& die) {
  const std::vector<Member>& members = Index(die.unit()).members;
  const auto found =
      std::lower_bound(members.begin(), members.end(), die.key(),
                       [](const Member& member, const void* key) { return member.key < key; });
  if (found == members.end() || found->key != die.key() || found->parent < 0) return {};
  Dwarf_Die parent;
  void* address = const_cast<void*>(members[found->parent].key);
  return dwarf_die_addr_die(dwarf(), address, &parent) != nullptr ? Die(parent) : Die();
}

const std::string& DebugInfo::QualifiedName(const Die& die, int depth) {
  if (const auto found = names_.find(die.key()); found != names_.end()) return found->second;
  std::string name = Tidy(die.name());
  if (die.tag() == DW_TAG_namespace) {
    name = Tidy(name + "::");  // Which drops an inline one.
    name.resize(name.size() - std::min<size_t>(name.size(), 2));
  } else if (name.empty()) {
    name = IsLambda(die) ? kLambda : "{unnamed}";
  }
  const Die parent = depth < kMaxNesting ? ParentOf(die.Declaration()) : Die();
  if (parent) {
    std::string scope = QualifiedName(parent, depth + 1);
    if (parent.tag() == DW_TAG_subprogram && scope != "main") scope += "()";
    name = scope.empty() || name.empty() ? scope + name : scope + "::" + name;
    if (name.starts_with("std::basic_string")) name = Tidy(name);
  }
  return names_[die.key()] = std::move(name);
}

std::string DebugInfo::FunctionNameOf(const Die& function) {
  const std::string_view mangled = function.Text(DW_AT_linkage_name);
  if (!mangled.empty()) return FunctionName(mangled);
  return function.name().empty() ? "" : ShortFunctionName(QualifiedName(function.Declaration()));
}

std::vector<Die> DebugInfo::ScopesAt(uint64_t pc) {
  const auto* unit = units_by_address_.Find(pc);
  const auto* function = unit != nullptr ? Index(unit->value.entries).functions.Find(pc) : nullptr;
  if (function == nullptr) return {};
  std::vector<Die> scopes = {function->value};
  for (Die die = function->value.child(); die;) {
    const int tag = die.tag();
    if ((tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) && die.Contains(pc)) {
      scopes.push_back(die);
      die = die.child();
    } else {
      die = die.sibling();
    }
  }
  return scopes;
}

std::vector<format::SourceLine> DebugInfo::LinesAt(uint64_t pc) {
  const auto* unit = units_by_address_.Find(pc);
  if (unit == nullptr) return {};
  format::SourceLine line;
  int number = 0;
  Dwarf_Line* row = dwarf_getsrc_die(unit->value.lines.raw(), pc);
  if (dwarf_lineno(row, &number) == 0) {
    line.file = unit->value.lines.Absolute(dwarf_linesrc(row, nullptr, nullptr));
    line.line = number;
  }
  const std::vector<Die> scopes = ScopesAt(pc);
  if (scopes.empty()) return {line};
  std::vector<format::SourceLine> lines;
  for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope) {
    if (scope->tag() == DW_TAG_lexical_block) continue;
    line.function = FunctionNameOf(*scope);
    lines.push_back(line);
    line.file = scope->File(DW_AT_call_file);
    line.line = scope->Number(DW_AT_call_line).value_or(0);
  }
  return lines;
}

}  // namespace vramtrace::symbols
