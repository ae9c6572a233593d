// Says what one word of an object or a chunk is.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "tracker/common/format/names.h"
#include "tracker/read/symbols/types.h"

namespace vramtrace::symbols {

struct Layout {
  Form form = Form::kNone;
  const Type* type = nullptr;
  bool operator==(const Layout&) const = default;
};

struct Word {
  std::string name;
  format::Ownership ownership = format::Ownership::kUnknown;
  std::string_view field_type;
  Layout target;
  Bound bound = Bound::kNone;
  bool may_be_stale = false;  // It is in an optional, a variant or spare room, which may be empty.
  bool is_link = false;       // Within a container, so it may also lead back to the container.
};

// The word at `offset` in an object.
Word WordOf(Types& types, const Type& type, uint64_t offset);

// The word at `offset` in a variable, with the variable's name in front.
Word WordOfVariable(Types& types, std::string_view name, const Type& type, uint64_t offset);

// The word at `offset` in a chunk. Empty if the layout does not reach that far.
std::optional<Word> WordOf(Types& types, const Layout& layout, uint64_t offset);

// The least size of a chunk with this layout.
uint64_t SizeOf(const Layout& layout);

// Whether an object of this type is responsible for memory that may lead to a block.
bool IsOwner(const Type& type);

}  // namespace vramtrace::symbols
