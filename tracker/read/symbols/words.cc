#include "tracker/read/symbols/words.h"

#include <algorithm>
#include <utility>

namespace vramtrace::symbols {
namespace {

using format::Ownership;
using Kind = Type::Kind;

Word Nothing() { return {.ownership = Ownership::kNone}; }

Word Within(std::string_view label, const Type& type, Word word) {
  word.name.insert(0, label);
  if (word.field_type.empty()) word.field_type = type.name;
  return word;
}

Word ElementWord(Types& types, const Type& element, uint64_t offset) {
  return Within("[*]", element,
                WordOf(types, element, offset % std::max<uint64_t>(element.size, 1)));
}

Word FieldWord(Types& types, const Field& field, uint64_t offset) {
  Word word = WordOf(types, *field.type, offset - field.offset);
  return field.is_step ? Within(field.label, *field.type, std::move(word)) : word;
}

// A field of unknown size reaches to the next one.
bool Covers(const Type& type, const Field& field, uint64_t offset) {
  if (offset < field.offset) return false;
  if (field.type->size > 0) return offset - field.offset < field.type->size;
  return std::none_of(type.fields.begin(), type.fields.end(), [&](const Field& other) {
    return other.offset > field.offset && other.offset <= offset;
  });
}

// Fields overlap where one is empty or lies in another's padding. The one that says most wins.
Word ClassWord(Types& types, const Type& type, uint64_t offset) {
  Word best = type.has_unplaced ? Word() : Nothing();
  for (const Field& field : type.fields) {
    if (!Covers(type, field, offset)) continue;
    Word word = FieldWord(types, field, offset);
    if (word.ownership != Ownership::kNone && word.ownership != Ownership::kUnknown) return word;
    const bool says_more = word.ownership == Ownership::kUnknown
                               ? best.ownership == Ownership::kNone || best.name.empty()
                               : best.ownership == Ownership::kNone && field.type->size > 1;
    if (says_more) best = std::move(word);
  }
  return best;
}

Word ChoiceWord(Types& types, const Type& type, uint64_t offset) {
  Word only = Nothing();
  for (const Field& field : type.fields) {
    if (!Covers(type, field, offset)) continue;
    Word word = FieldWord(types, field, offset);
    if (word.ownership == Ownership::kNone) continue;
    if (only.ownership != Ownership::kNone) return {};
    only = std::move(word);
  }
  only.may_be_stale = true;
  return only;
}

Word LinkWord(Form form, const Type* element) {
  return {.ownership = Ownership::kOwning, .target = {form, element}, .is_link = true};
}

// Where the element of a container's node begins.
uint64_t ElementOffset(const Layout& layout) {
  const uint64_t words = layout.form == Form::kTreeNode   ? 4
                         : layout.form == Form::kListNode ? 2
                                                          : 1;
  return AlignUp(words * kWordSize, layout.type->alignment);
}

std::optional<Word> NodeWord(Types& types, const Layout& layout, uint64_t offset) {
  const uint64_t start = ElementOffset(layout);
  if (offset < start) {
    const bool is_colour = layout.form == Form::kTreeNode && offset == 0;
    return is_colour ? Nothing() : LinkWord(layout.form, layout.type);
  }
  if (layout.type->size > 0 && offset - start >= layout.type->size) return {};
  return ElementWord(types, *layout.type, offset - start);
}

bool HasPointer(const Type& type) {
  return type.kind == Kind::kPointer || type.kind == Kind::kInteger ||
         std::any_of(type.fields.begin(), type.fields.end(),
                     [](const Field& field) { return HasPointer(*field.type); });
}

}  // namespace

Word WordOf(Types& types, const Type& type, uint64_t offset) {
  for (const Link& link : type.links) {
    if (link.offset != offset) continue;
    return {.name = type.is_function ? " (captured)" : "",
            .ownership = link.ownership,
            .target = {link.form, link.form == Form::kNone ? nullptr : &types.ElementOf(type)},
            .bound = link.bound};
  }
  if (type.inline_elements > 0 && offset >= type.inline_elements) {
    Word word = ElementWord(types, types.ElementOf(type), offset - type.inline_elements);
    word.may_be_stale = true;
    return word;
  }
  switch (type.kind) {
    case Kind::kOpaque:
      return {};
    case Kind::kNumber:
      return Nothing();
    case Kind::kInteger:
      return {.ownership = Ownership::kRaw};
    case Kind::kPointer:
      if (offset != 0) return {};
      return {.ownership = Ownership::kRaw,
              .target = {Form::kObjectOrArray, &types.ElementOf(type)}};
    case Kind::kArray:
      return ElementWord(types, types.ElementOf(type), offset);
    case Kind::kClass:
      return ClassWord(types, type, offset);
    case Kind::kChoice:
      return ChoiceWord(types, type, offset);
  }
  return {};
}

Word WordOfVariable(Types& types, std::string_view name, const Type& type, uint64_t offset) {
  const bool is_inside = type.size == 0 || offset < type.size;
  return Within(name, type, is_inside ? WordOf(types, type, offset) : Word());
}

std::optional<Word> WordOf(Types& types, const Layout& layout, uint64_t offset) {
  switch (layout.form) {
    case Form::kObject:
      // What follows may be more than spare room: a derived class, or storage of the object's own.
      if (offset >= layout.type->size) return {};
      return WordOf(types, *layout.type, offset);
    case Form::kArray:
    case Form::kElements:
      if (layout.type->size == 0) return Word{.name = "[*]", .field_type = layout.type->name};
      return ElementWord(types, *layout.type, offset);
    case Form::kForwardNode:
    case Form::kListNode:
    case Form::kTreeNode:
      return NodeWord(types, layout, offset);
    case Form::kBuckets:
      return LinkWord(Form::kForwardNode, layout.type);
    case Form::kDequeMap:
      return LinkWord(Form::kElements, layout.type);
    default:
      return {};
  }
}

uint64_t SizeOf(const Layout& layout) {
  switch (layout.form) {
    case Form::kForwardNode:
    case Form::kListNode:
    case Form::kTreeNode:
      return ElementOffset(layout) + layout.type->size;
    case Form::kBuckets:
    case Form::kDequeMap:
    case Form::kBox:
      return kWordSize;
    default:
      return layout.type->size;
  }
}

bool IsOwner(const Type& type) {
  if (type.kind == Kind::kNumber) return false;
  if (type.kind == Kind::kOpaque && type.has_destructor) return true;
  if (!type.links.empty()) return type.links.back().ownership != Ownership::kWeak;
  return (type.has_destructor && HasPointer(type)) ||
         std::any_of(type.fields.begin(), type.fields.end(),
                     [](const Field& field) { return IsOwner(*field.type); });
}

}  // namespace vramtrace::symbols
