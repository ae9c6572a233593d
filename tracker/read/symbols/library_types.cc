#include "tracker/read/symbols/library_types.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>

#include "tracker/read/symbols/spelling.h"
#include "tracker/read/symbols/types.h"

namespace vramtrace::symbols {
namespace {

using format::Ownership;
using Kind = Type::Kind;
constexpr Ownership kOwning = Ownership::kOwning;

bool StartsWithAny(std::string_view name, std::initializer_list<std::string_view> starts) {
  return std::any_of(starts.begin(), starts.end(), [&](auto s) { return name.starts_with(s); });
}

struct Found {
  uint64_t offset;
  const Type* type;
  const Type* parent;
};

// The first member with this name, however deep in bases and members.
std::optional<Found> Member(const Type& type, std::string_view name, Types& types) {
  for (Die die = type.source.die.child(); die; die = die.sibling()) {
    if (die.tag() != DW_TAG_member || die.name() != name) continue;
    return Found{die.Number(DW_AT_data_member_location).value_or(0),
                 &types.Get({type.source.info, die.type()}), &type};
  }
  for (const Field& field : type.fields) {
    if (auto place = Member(*field.type, name, types)) {
      place->offset += field.offset;
      return place;
    }
  }
  return {};
}

// A template's type argument. GCC omits those of some classes, whose bases then have the same.
TypeRef Argument(const Type& type, int index) {
  int seen = 0;
  for (Die die = type.source.die.child(); die; die = die.sibling()) {
    if (die.tag() == DW_TAG_template_type_parameter && seen++ == index) {
      return {type.source.info, die.type()};
    }
  }
  if (seen > 0 || type.fields.empty() || !type.fields[0].is_base) return {};
  return Argument(*type.fields[0].type, index);
}

// One class while a rule is applied to it.
struct Subject {
  Type& type;
  Types& types;
  int depth;

  std::optional<Found> Find(std::string_view name) const { return Member(type, name, types); }
  void Add(uint64_t offset, Form form, Bound bound = Bound::kNone) const {
    type.links.push_back({offset, kOwning, form, bound});
  }
  void AssumeSize(uint64_t size) const {
    if (type.size == 0) type.size = size;
  }
};

void Vector(const Subject& s) {
  const auto start = s.Find("_M_start");
  if (!start || start->type->kind != Kind::kPointer) return;
  s.type.element = start->type->element;
  s.Add(start->offset, Form::kElements);
  s.Add(start->offset + 8, Form::kElements, Bound::kEnd);
  s.Add(start->offset + 16, Form::kNone);
}

void Deque(const Subject& s) {
  const auto map = s.Find("_M_map");
  const auto current = s.Find("_M_cur");
  if (!map || !current) return;
  s.type.element = current->type->element;
  s.Add(map->offset, Form::kDequeMap);
  // Two iterators follow: each has its element, the two ends of its buffer, and its place in the
  // map.
  for (const bool is_start : {true, false}) {
    const uint64_t offset = current->offset + (is_start ? 0 : 32);
    s.Add(offset, Form::kElements, is_start ? Bound::kBegin : Bound::kEnd);
    s.Add(offset + 8, Form::kElements);
    s.Add(offset + 16, Form::kNone);
    s.Add(offset + 24, Form::kDequeMap, is_start ? Bound::kBegin : Bound::kLastWord);
  }
}

void List(const Subject& s) {
  const auto next = s.Find("_M_next");
  if (!next) return;
  s.type.element = Argument(s.type, 0);
  const bool is_double = s.Find("_M_prev").has_value();
  s.Add(next->offset, is_double ? Form::kListNode : Form::kForwardNode);
  if (is_double) s.Add(next->offset + 8, Form::kListNode);
}

void Tree(const Subject& s) {
  const auto tree = s.Find("_M_t");
  const auto header = s.Find("_M_header");
  if (!tree || !header) return;
  s.type.element = Argument(*tree->type, 1);
  s.type.is_map = WithoutArguments(s.type.name).ends_with("map");
  for (const uint64_t link : {8, 16, 24}) s.Add(header->offset + link, Form::kTreeNode);
}

void HashTable(const Subject& s) {
  const auto buckets = s.Find("_M_buckets");
  const auto first = s.Find("_M_before_begin");
  if (!buckets || !first) return;
  s.type.element = Argument(*buckets->parent, 1);
  s.type.is_map = WithoutArguments(s.type.name).ends_with("map");
  s.Add(buckets->offset, Form::kBuckets);
  s.Add(first->offset, Form::kForwardNode);
}

void UniquePointer(const Subject& s) {
  // The deleter, if it has any state, comes first. An array's argument may be given as T or T[].
  if (!s.Find("_M_t") || s.type.size < kWordSize) return;
  s.type.element = Argument(s.type, 0);
  if (s.type.element.die.tag() == DW_TAG_array_type) {
    s.type.element.die = s.type.element.die.type();
  }
  const std::vector<std::string> arguments = TemplateArguments(s.type.name);
  const bool is_array = !arguments.empty() && arguments[0].ends_with("[]");
  s.Add(s.type.size - kWordSize, is_array ? Form::kArray : Form::kObject);
}

void SharedPointer(const Subject& s) {
  s.AssumeSize(16);
  s.type.element = Argument(s.type, 0);
  s.type.links = {{0, Ownership::kRaw, Form::kObject}, {8, kOwning, Form::kControlBlock}};
}

void WeakPointer(const Subject& s) {
  s.AssumeSize(16);
  s.type.links = {{0, Ownership::kWeak}, {8, Ownership::kWeak}};
}

void IntrusivePointer(const Subject& s) {
  s.AssumeSize(8);
  s.type.element = Argument(s.type, 0);
  s.Add(0, Form::kObject);
}

void WeakIntrusivePointer(const Subject& s) {
  s.AssumeSize(8);
  s.type.links = {{0, Ownership::kWeak}};
}

void Tensor(const Subject& s) {
  s.AssumeSize(8);
  s.Add(0, Form::kNone);
}

// Short text is kept in the object, where the bytes after it are left over from earlier uses.
void String(const Subject& s) {
  s.AssumeSize(32);
  s.type.kind = Kind::kNumber;
  s.type.fields.clear();
  s.Add(0, Form::kNone);
}

// A small callable is kept in place of the pointer to its box, and nothing here says which it is.
void Function(const Subject& s) {
  s.AssumeSize(32);
  s.type.is_function = true;
  s.type.links = {{0, Ownership::kUnknown, Form::kBox}, {8, Ownership::kUnknown}};
}

void Any(const Subject& s) {
  s.AssumeSize(16);
  s.type.links = {{8, Ownership::kUnknown, Form::kBox}};
}

void Optional(const Subject& s) {
  const auto value = s.Find("_M_value");
  if (!value) return;
  s.type.kind = Kind::kChoice;
  s.type.fields = {{.offset = value->offset, .type = value->type}};
}

void Variant(const Subject& s) {
  std::vector<Field> alternatives;
  for (auto rest = s.Find("_M_u"); rest; rest = Member(*rest->type, "_M_rest", s.types)) {
    const auto first = Member(*rest->type, "_M_first", s.types);
    if (!first || alternatives.size() > kMaxNesting) break;
    alternatives.push_back({.type = &s.types.Get(Argument(*first->type, 0), s.depth + 1)});
  }
  if (alternatives.empty()) return;
  s.type.kind = Kind::kChoice;
  s.type.fields = std::move(alternatives);
}

void TupleElement(const Subject& s) {
  const std::vector<std::string> arguments = TemplateArguments(s.type.name);
  if (s.type.fields.size() != 1 || arguments.empty()) return;
  s.type.fields[0].label = "[" + arguments[0] + "]";
  s.type.fields[0].is_step = true;
}

void SmallVector(const Subject& s) {
  const auto begin = s.Find("BeginX");
  if (!begin) return;
  s.type.element = Argument(s.type, 0);
  s.Add(begin->offset, Form::kElements);
  if (const auto buffer = s.Find("InlineElts")) s.type.inline_elements = buffer->offset;
}

// The wheels have no DWARF for it, but it begins with a vtable and enable_shared_from_this.
void Module(const Subject& s) {
  if (s.type.kind == Kind::kOpaque) s.type.links = {{8, Ownership::kWeak}, {16, Ownership::kWeak}};
  s.type.has_destructor = true;
}

void OrderedDictItem(const Subject& s) {
  for (Field& field : s.type.fields) field.type = &s.types.EntryOf(*field.type);
}

struct Rule {
  std::string_view name;
  void (*apply)(const Subject&);
};

constexpr auto kRules = std::to_array<Rule>({
    {"std::vector", Vector},
    {"std::deque", Deque},
    {"std::list", List},
    {"std::forward_list", List},
    {"std::map", Tree},
    {"std::multimap", Tree},
    {"std::set", Tree},
    {"std::multiset", Tree},
    {"std::unordered_map", HashTable},
    {"std::unordered_multimap", HashTable},
    {"std::unordered_set", HashTable},
    {"std::unordered_multiset", HashTable},
    {"std::unique_ptr", UniquePointer},
    {"std::shared_ptr", SharedPointer},
    {"std::__shared_ptr", SharedPointer},
    {"std::weak_ptr", WeakPointer},
    {"std::__weak_ptr", WeakPointer},
    {"std::string", String},
    {"std::function", Function},
    {"std::any", Any},
    {"std::optional", Optional},
    {"std::variant", Variant},
    {"std::_Head_base", TupleElement},
    {"c10::intrusive_ptr", IntrusivePointer},
    {"c10::weak_intrusive_ptr", WeakIntrusivePointer},
    {"c10::SmallVector", SmallVector},
    {"at::Tensor", Tensor},
    {"at::TensorBase", Tensor},
    {"torch::nn::Module", Module},
    {"torch::OrderedDict::Item", OrderedDictItem},
});

}  // namespace

bool HidesFields(std::string_view name) {
  if (name.starts_with("std::pair<")) return false;
  return IsLibTorchInternal(name) ||
         StartsWithAny(name, {"std::", "__gnu_cxx::", "absl::", "ska::", "thrust::",
                              "torch::nn::ModuleHolder<", "torch::OrderedDict<"});
}

bool IsLibTorchInternal(std::string_view name) {
  return name != "at::Tensor" &&
         StartsWithAny(name, {"c10::", "at::", "caffe2::", "torch::autograd::"});
}

void ApplyLibraryRules(Type& type, Types& types, int depth) {
  const std::string name = WithoutArguments(type.name);
  for (const Rule& rule : kRules) {
    if (rule.name == name) rule.apply({type, types, depth});
  }
}

}  // namespace vramtrace::symbols
