// What a block is for, going by the framework's functions on the stack that allocated it.
#pragma once

#include <string_view>

#include "tracker/common/format/records.h"

namespace vramtrace::advice {

// kUnknown if the frame says nothing.
format::Role RoleOfFrame(std::string_view function, std::string_view file);

}  // namespace vramtrace::advice
