#include "tracker/read/symbols/types.h"

#include <algorithm>
#include <optional>

#include "tracker/read/symbols/library_types.h"
#include "tracker/read/symbols/spelling.h"

namespace vramtrace::symbols {
namespace {

using Kind = Type::Kind;

bool IsAlias(int tag) {
  return tag == DW_TAG_typedef || tag == DW_TAG_const_type || tag == DW_TAG_volatile_type ||
         tag == DW_TAG_restrict_type || tag == DW_TAG_atomic_type;
}

// Stops at the typedef that gives a C struct its only name, if `keep_name`.
Die Peel(Die die, bool keep_name = false) {
  for (int i = 0; i < kMaxNesting; ++i) {
    if (const Die full = die.Reference(DW_AT_signature)) die = full;
    if (!IsAlias(die.tag())) return die;
    const Die next = die.type();
    if (keep_name && die.tag() == DW_TAG_typedef && next.IsClass() && next.name().empty()) break;
    die = next;
  }
  return keep_name ? die : Die();
}

std::string NameOf(DebugInfo& info, const Die& alias, int depth = 0) {
  const Die die = Peel(alias, /*keep_name=*/true);
  if (!die || depth > kMaxNesting) return "void";
  const auto inner = [&] { return NameOf(info, die.type(), depth + 1); };
  switch (die.tag()) {
    case DW_TAG_pointer_type:
      return (die.type().tag() == DW_TAG_const_type ? "const " : "") + inner() + "*";
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
      return (die.type().tag() == DW_TAG_const_type ? "const " : "") + inner() + "&";
    case DW_TAG_array_type:
      return inner() + "[]";
    case DW_TAG_subroutine_type:
      return inner() + "()";
    default:
      return info.QualifiedName(die);
  }
}

// Empty for a virtual base, whose place is computed at run time.
std::optional<uint64_t> OffsetOf(const Die& member) {
  if (!member.Has(DW_AT_data_member_location)) return 0;
  if (const auto offset = member.Number(DW_AT_data_member_location)) return offset;
  const Expression location = member.ExpressionAt(DW_AT_data_member_location, 0);
  if (location.size() == 1 && location[0].atom == DW_OP_plus_uconst) return location[0].number;
  return {};
}

// Empty if there is no such class, and a null entry if there are several.
std::optional<Die> DefinitionIn(DebugInfo& info, const std::string& name) {
  std::optional<Die> found;
  for (const Die& die : info.ClassesNamed(LastIdentifier(name))) {
    if (info.QualifiedName(die) != name) continue;
    if (!found) found = die;
    for (const int attribute : {DW_AT_byte_size, DW_AT_decl_line}) {
      if (found->Number(attribute) != die.Number(attribute)) return Die();
    }
  }
  return found;
}

}  // namespace

TypeRef Types::Definition(const std::string& name, DebugInfo* first) {
  if (name.find(kLambda) != std::string::npos)
    return {};  // A function's lambdas all have one name.
  if (first != nullptr) {
    if (const auto die = DefinitionIn(*first, name)) return {first, *die};
  }
  const std::string identifier = LastIdentifier(name);
  for (Binary* binary : modules_.binaries()) {
    // The symbols are far cheaper to search than the DWARF.
    if (!binary->HasDwarf() || !binary->symbols().Mentions(identifier)) continue;
    DebugInfo* info = binary->debug_info();
    if (const auto die = DefinitionIn(*info, name)) return {info, *die};
  }
  return {};
}

const Type* Types::Find(const std::string& name) {
  if (const auto found = by_name_.find(name); found != by_name_.end()) return found->second;
  const TypeRef ref = Definition(name, nullptr);
  const Type* type = ref.die ? &Get(ref) : nullptr;
  return by_name_[name] = type;
}

const Type& Types::Get(const TypeRef& ref, int depth) {
  if (const auto found = aliases_.find(ref.die.key()); found != aliases_.end()) {
    return *found->second;
  }
  TypeRef source = {ref.info, Peel(ref.die)};
  if (!source.die || depth > kMaxNesting) return opaque_;
  if (source.die.IsClass() && source.die.Has(DW_AT_declaration)) {
    const TypeRef definition = Definition(ref.info->QualifiedName(source.die), ref.info);
    if (definition.die) source = definition;
  }
  const auto [entry, is_new] = types_.try_emplace(source.die.key());
  Type& type = entry->second;
  if (is_new) {
    type.source = source;
    type.name = NameOf(*ref.info, ref.die);
    Read(type, depth);
  } else if (type.alignment == 0) {
    return opaque_;  // It is being read, so it contains itself, which only a damaged file says.
  }
  aliases_[ref.die.key()] = &type;
  return type;
}

void Types::Read(Type& type, int depth) {
  const Die die = type.source.die;
  type.alignment = 0;
  type.size = die.Number(DW_AT_byte_size).value_or(0);
  uint64_t alignment = type.size;
  switch (die.tag()) {
    case DW_TAG_pointer_type:
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
      type.kind = Kind::kPointer;
      alignment = type.size = kWordSize;
      type.element = {type.source.info, die.type()};
      break;
    case DW_TAG_base_type:
    case DW_TAG_enumeration_type: {
      const uint64_t encoding = die.Number(DW_AT_encoding).value_or(0);
      if (encoding == DW_ATE_float || encoding == DW_ATE_boolean) {
        type.kind = Kind::kNumber;
      } else if (type.size > 1) {
        type.kind = type.size < kWordSize ? Kind::kNumber : Kind::kInteger;
      }
      break;
    }
    case DW_TAG_array_type:
      ReadArray(type, depth);
      alignment = Get(type.element, depth + 1).alignment;
      break;
    default:
      alignment = die.IsClass() ? 1 : kWordSize;
      if (die.IsClass()) ReadClass(type, depth);
      for (const Field& field : type.fields) alignment = std::max(alignment, field.type->alignment);
      if (die.IsClass()) ApplyLibraryRules(type, *this, depth);
  }
  type.alignment = std::max<uint64_t>(die.Number(DW_AT_alignment).value_or(alignment), 1);
}

void Types::ReadArray(Type& type, int depth) {
  type.element = {type.source.info, type.source.die.type()};
  const Type& element = Get(type.element, depth + 1);
  if (element.size > 0 && element.kind != Kind::kOpaque) type.kind = Kind::kArray;
  type.size = element.size;
  for (Die range = type.source.die.child(); range; range = range.sibling()) {
    const auto last = range.Number(DW_AT_upper_bound);
    type.size *= range.Number(DW_AT_count).value_or(last ? *last + 1 : 0);
  }
}

void Types::ReadClass(Type& type, int depth) {
  const Die die = type.source.die;
  if (die.Has(DW_AT_declaration)) return;
  if (die.tag() != DW_TAG_union_type) type.kind = Kind::kClass;
  const bool is_private = HidesFields(type.name);
  for (Die member = die.child(); member; member = member.sibling()) {
    const int tag = member.tag();
    if (tag == DW_TAG_subprogram && !member.Has(DW_AT_artificial)) {
      type.has_destructor |= member.name().starts_with('~');
    }
    if (tag != DW_TAG_member && tag != DW_TAG_inheritance) continue;
    if (member.Has(DW_AT_declaration)) continue;  // A static member.
    const std::optional<uint64_t> offset = OffsetOf(member);
    if (!offset || member.Has(DW_AT_bit_size)) {
      type.has_unplaced = true;
      continue;
    }
    Field field = {.offset = *offset,
                   .type = &Get({type.source.info, member.type()}, depth + 1),
                   .is_base = tag == DW_TAG_inheritance};
    type.has_unplaced |= field.is_base && field.type->has_unplaced;
    std::string_view name = member.name();
    // GCC puts two underscores before the name of a capture.
    if (type.name.ends_with(kLambda) && name.starts_with("__")) name.remove_prefix(2);
    if (!name.empty() && !is_private) {
      field.label = "." + std::string(name);
      field.is_step = true;
    }
    type.fields.push_back(std::move(field));
  }
}

const Type& Types::ElementOf(const Type& type) {
  const Type& element = Get(type.element);
  return type.is_map ? EntryOf(element) : element;
}

const Type& Types::EntryOf(const Type& pair) {
  const auto [entry, is_new] = entries_.try_emplace(&pair, pair);
  if (is_new) {
    for (Field& field : entry->second.fields) {
      if (field.is_step) field.label = field.label == ".first" ? " (key)" : "";
    }
  }
  return entry->second;
}

}  // namespace vramtrace::symbols
