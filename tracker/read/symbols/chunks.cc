#include "tracker/read/symbols/chunks.h"

#include <algorithm>

#include "tracker/read/symbols/library_types.h"
#include "tracker/read/symbols/spelling.h"

namespace vramtrace::symbols {
namespace {

using format::NodeClass;
using format::Ownership;
using Kind = Type::Kind;

// The most by which malloc's chunk exceeds the request.
constexpr uint64_t kMostSlack = 24;

// A chunk starts with the vtable pointer of its first member or element too, so RTTI may name
// just that part of it.
bool StartsWith(Types& types, const Type& type, const std::string& name, bool is_part) {
  if (type.name == name) return is_part;
  if (type.kind == Kind::kArray) return StartsWith(types, types.ElementOf(type), name, true);
  return std::any_of(type.fields.begin(), type.fields.end(), [&](const Field& field) {
    if (field.offset != 0 || (field.is_base && field.type->name == name)) return false;
    return StartsWith(types, *field.type, name, is_part || !field.is_base);
  });
}

// What a plain pointer points to. Bytes and numbers say nothing of a chunk that has pointers.
Form FormBehindPointer(const Type& type, uint64_t size) {
  if (type.kind == Kind::kNumber || type.size <= 1) return Form::kNone;
  if (type.kind == Kind::kPointer || type.kind == Kind::kInteger) return Form::kArray;
  const bool is_several =
      size > type.size + kMostSlack && size >= 2 * type.size && size % type.size <= kMostSlack;
  return is_several ? Form::kArray : Form::kObject;
}

}  // namespace

Chunks::Chunks(const std::vector<format::Node>& nodes, Types& types)
    : nodes_(nodes), types_(types), chunks_(nodes.size()) {
  for (uint32_t i = 0; i < nodes.size(); ++i) {
    if (nodes[i].kind != format::NodeKind::kNative || nodes[i].type.empty()) continue;
    chunks_[i].rtti = &ReadRtti(nodes[i].type);
    if (const Type* type = chunks_[i].rtti->type) TypeFromRtti(i, *type);
  }
}

const Chunks::Rtti& Chunks::ReadRtti(const std::string& mangled) {
  const auto [entry, is_new] = rtti_.try_emplace(mangled);
  Rtti& rtti = entry->second;
  if (!is_new) return rtti;
  rtti.name = RttiName(mangled);
  rtti.control = ControlBlock::Parse(rtti.name);
  if (rtti.control) rtti.name = rtti.control->object;
  rtti.is_libtorch = IsLibTorchInternal(rtti.name);
  if (!rtti.is_libtorch) rtti.type = types_.Find(rtti.name);
  return rtti;
}

void Chunks::TypeFromRtti(uint32_t node, const Type& type) {
  Chunk& chunk = chunks_[node];
  const std::optional<ControlBlock>& control = chunk.rtti->control;
  if (control && control->kind != ControlBlock::Kind::kInPlace) {
    chunk.layout = {Form::kControlBlock, &type};
    return;
  }
  const uint64_t start = control ? AlignUp(ControlBlock::kCountsSize, type.alignment) : 0;
  if (start + type.size > nodes_[node].size) return;
  chunk.layout = {Form::kObject, &type};
  chunk.start = start;
}

bool Chunks::IsTyped(uint32_t node) const {
  const Chunk& chunk = chunks_[node];
  return chunk.layout.form != Form::kNone || (chunk.rtti != nullptr && chunk.rtti->control);
}

bool Chunks::TypeFromPointer(const format::Edge& edge, const Word& word, Trust trust) {
  const format::Node& node = nodes_[edge.to];
  Chunk& chunk = chunks_[edge.to];
  Layout layout = word.target;
  if (node.kind != format::NodeKind::kNative || layout.form == Form::kNone) return false;
  if (node.node_class != NodeClass::kOther && node.node_class != NodeClass::kControlBlock) {
    return false;
  }
  if (chunk.is_from_pointer || (chunk.rtti != nullptr && chunk.rtti->is_libtorch)) return false;
  // new[] puts the count before elements that have a destructor.
  const bool is_after_count = layout.form == Form::kArray &&
                              edge.target_offset == std::max(kWordSize, layout.type->alignment);
  if (edge.target_offset != 0 && !is_after_count) return false;

  const bool is_control_block = chunk.rtti != nullptr && chunk.rtti->control;
  if (is_control_block || layout.form == Form::kControlBlock) {
    // The pointer settles which class is meant where the name alone does not.
    if (!is_control_block || layout.form != Form::kControlBlock) return false;
    if (chunk.layout.form != Form::kNone || layout.type->name != chunk.rtti->name) return false;
    TypeFromRtti(edge.to, *layout.type);
    return chunk.is_from_pointer = true;
  }
  if (layout.form == Form::kObjectOrArray) layout.form = FormBehindPointer(*layout.type, node.size);
  if (layout.form == Form::kNone || edge.target_offset + SizeOf(layout) > node.size) return false;
  if (layout.form == Form::kObject && IsLibTorchInternal(layout.type->name)) return false;
  if (chunk.rtti != nullptr) {
    const bool is_several = layout.form == Form::kArray || layout.form == Form::kElements;
    if (!is_several && layout.form != Form::kObject) return false;
    if (!StartsWith(types_, *layout.type, chunk.rtti->name, is_several)) {
      if (is_several || chunk.layout.form != Form::kNone) return false;
      // Only a base is known, whose padding the derived class may use.
      if (layout.type->name != chunk.rtti->name) trust = std::max(trust, Trust::kLikely);
    } else {
      chunk.rtti = nullptr;
    }
  }
  chunk.layout = layout;
  chunk.trust = trust;
  chunk.start = edge.target_offset;
  chunk.container = word.is_link ? chunks_[edge.from].container : edge.from;
  return chunk.is_from_pointer = true;
}

void Chunks::SetLiveRange(const format::Edge& edge, const Word& word) {
  Chunk& chunk = chunks_[edge.to];
  if (chunk.layout != word.target || chunk.container != edge.from) return;
  if (word.may_be_stale || chunk.trust == Trust::kDoubtful) return;
  if (word.bound == Bound::kBegin) chunk.live_begin = edge.target_offset;
  if (word.bound == Bound::kEnd) chunk.live_end = edge.target_offset;
  if (word.bound == Bound::kLastWord) chunk.live_end = edge.target_offset + kWordSize;
}

std::optional<Word> Chunks::ControlBlockWordAt(const format::Edge& edge) const {
  const Chunk& chunk = chunks_[edge.from];
  const ControlBlock& control = *chunk.rtti->control;
  if (control.kind != ControlBlock::Kind::kPointer ||
      !control.IsPointerAt(edge.offset, nodes_[edge.from].size)) {
    return {};
  }
  Word word = {.ownership = Ownership::kOwning};
  if (chunk.layout.type != nullptr) word.target = {Form::kObject, chunk.layout.type};
  return word;
}

std::optional<Word> Chunks::WordAt(const format::Edge& edge) const {
  const Chunk& chunk = chunks_[edge.from];
  const auto offset = static_cast<uint64_t>(edge.offset);
  if (chunk.rtti != nullptr && chunk.rtti->control) {
    // Weak pointers keep the chunk after its object is destroyed.
    if (nodes_[edge.from].strong == 0) return Word{.ownership = Ownership::kNone};
    if (chunk.layout.form != Form::kObject) return ControlBlockWordAt(edge);
  }
  if (offset < chunk.start) return {};
  if (offset < chunk.live_begin || offset >= chunk.live_end) {
    return Word{.ownership = Ownership::kNone};
  }
  std::optional<Word> word = WordOf(types_, chunk.layout, offset - chunk.start);
  if (!word) return {};
  if (word->is_link && edge.to == chunk.container) return Word{.ownership = Ownership::kNone};
  if (word->ownership == Ownership::kNone && chunk.trust != Trust::kCertain) {
    word->ownership = Ownership::kUnknown;
  }
  return word;
}

std::optional<format::NodeName> Chunks::NameOf(uint32_t node) const {
  const Chunk& chunk = chunks_[node];
  const Type* type = chunk.layout.type;
  if (chunk.rtti == nullptr && type == nullptr) return {};
  format::NodeName name = {.node = node, .is_internal = IsStorage(chunk.layout.form)};
  name.type = chunk.rtti != nullptr ? chunk.rtti->name : type->name;
  if (type != nullptr && type->name == name.type && !name.is_internal) {
    const auto [file, is_new] = files_.try_emplace(type);
    if (is_new) file->second = type->source.die.File(DW_AT_decl_file);
    name.file = file->second;
  }
  if (chunk.layout.form == Form::kArray) name.type += "[]";
  return name;
}

}  // namespace vramtrace::symbols
