// The answer to vramtrace.why().
#pragma once

#include <string>

#include "tracker/analysis/leaks/why.h"

namespace vramtrace::report {

std::string ToText(const analysis::Why& why);

}  // namespace vramtrace::report
