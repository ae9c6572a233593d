// What a block is for, going by the framework's functions on the stack that allocated it.
#pragma once

#include <string_view>

#include "tracker/common/format/records.h"

namespace vramtrace::advice {

// kUnknown if the frame says nothing.
format::Role RoleOfFrame(std::string_view function, std::string_view file);

// Whether the frame does an optimizer's arithmetic, which makes temporaries and no state.
bool UpdatesWeights(std::string_view function, std::string_view file);

// Whether it is the arithmetic of Adam or AdamW, whose fused form needs no temporaries.
bool CanBeFused(std::string_view function);

}  // namespace vramtrace::advice
