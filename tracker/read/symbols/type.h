// C++ types, reduced to what says where their pointers are and what those point to.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tracker/common/format/names.h"
#include "tracker/read/symbols/debug_info.h"
#include "tracker/read/symbols/die.h"

namespace vramtrace::symbols {

inline constexpr uint64_t kWordSize = 8;

// A type that has not been read yet. Pointers hold these, so reading one type does not read all.
struct TypeRef {
  DebugInfo* info = nullptr;
  Die die;
};

// How a chunk is laid out around the type that it holds.
enum class Form : uint8_t {
  kNone,
  kObject,
  kObjectOrArray,  // Behind a plain pointer. The chunk's size decides.
  kArray,          // From new[].
  kControlBlock,   // The counts of a shared_ptr to the type.
  // The storage of containers.
  kElements,
  kForwardNode,  // One link, then an element. Hash tables have these too.
  kListNode,     // Two links, then an element.
  kTreeNode,     // A colour, three links, then an element.
  kBuckets,      // Pointers to kForwardNode.
  kDequeMap,     // Pointers to kElements.
  kBox,          // What a std::function or std::any keeps on the heap. Its type is erased.
};

inline bool IsStorage(Form form) { return form >= Form::kElements; }

// Which end of a storage's live part a pointer marks.
enum class Bound : uint8_t { kNone, kBegin, kEnd, kLastWord };

// One pointer of a container or a smart pointer.
struct Link {
  uint64_t offset = 0;
  format::Ownership ownership = format::Ownership::kOwning;
  Form form = Form::kNone;
  Bound bound = Bound::kNone;
};

struct Type;

struct Field {
  std::string label;  // ".weights", or empty for a base class or a library's private field.
  uint64_t offset = 0;
  const Type* type = nullptr;
  bool is_base = false;
  bool is_step = false;  // A person would name it, so its type is worth showing.
};

struct Type {
  enum class Kind : uint8_t {
    kOpaque,   // It may hold anything: a union, a byte, or a class that is only declared.
    kNumber,   // It cannot hold an address.
    kInteger,  // It is wide enough for one.
    kPointer,
    kArray,
    kClass,
    kChoice,  // An optional or a variant. `fields` are its alternatives.
  };

  Kind kind = Kind::kOpaque;
  std::string name;
  TypeRef source;
  uint64_t size = 0;  // 0 if unknown.
  uint64_t alignment = 1;
  std::vector<Field> fields;
  std::vector<Link> links;       // They take precedence over the fields.
  TypeRef element;               // Of a pointer, an array, or the links.
  uint64_t inline_elements = 0;  // Where a SmallVector's own buffer begins, or 0.
  bool is_map = false;           // `element` is a pair of key and value.
  bool is_function = false;
  bool has_destructor = false;
  bool has_unplaced = false;  // A virtual base or a bit field, so a gap need not be padding.
};

inline uint64_t AlignUp(uint64_t offset, uint64_t alignment) {
  return (offset + alignment - 1) / alignment * alignment;
}

}  // namespace vramtrace::symbols
