#include "tracker/read/symbols/control_block.h"

#include <vector>

#include "tracker/read/symbols/spelling.h"

namespace vramtrace::symbols {

std::optional<ControlBlock> ControlBlock::Parse(const std::string& name) {
  if (!name.starts_with("std::_Sp_counted_")) return {};
  const std::vector<std::string> arguments = TemplateArguments(name);
  if (arguments.empty()) return {};
  ControlBlock block = {.object = arguments[0]};
  if (block.object.starts_with("const ")) block.object.erase(0, block.object.find(' ') + 1);
  const std::string kind = LastIdentifier(name);
  if (kind == "_Sp_counted_ptr_inplace" && arguments.size() == 1) block.kind = Kind::kInPlace;
  if (kind == "_Sp_counted_ptr" || kind == "_Sp_counted_deleter") {
    block.kind = Kind::kPointer;
    if (block.object.ends_with('*')) block.object.pop_back();
    if (arguments.size() == 1) {
      block.deleter_size = 0;  // Tidy drops the default one.
    } else if (arguments[1].ends_with(')')) {
      block.deleter_size = sizeof(void (*)());
    }
  }
  return block;
}

bool ControlBlock::IsPointerAt(uint64_t offset, uint64_t size) const {
  if (deleter_size) return offset == kCountsSize + *deleter_size;
  // The pointer is last, and malloc rounds sizes up by at most one word.
  return offset >= kCountsSize && offset + 2 * sizeof(void*) >= size;
}

}  // namespace vramtrace::symbols
