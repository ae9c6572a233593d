// The operands of pickle's protocols 0 and 1 that are lines of text. Each throws a Malformed.
#pragma once

#include <string>
#include <string_view>

#include "tracker/read/torch_snapshot/builder.h"

namespace vramtrace::torch_snapshot {

Value ParseInteger(std::string_view line, Builder& builder);  // Of INT and LONG.
Value ParseFloat(std::string_view line, Builder& builder);
uint64_t ParseIndex(std::string_view line);  // Of PUT and GET.

// Both give UTF-8. A line may have been shortened in the middle of an escape.
std::string ParseUnicode(std::string_view line);
std::string ParseQuoted(std::string_view line);

}  // namespace vramtrace::torch_snapshot
