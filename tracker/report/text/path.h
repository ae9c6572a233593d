// The words for what a path's step leads to. analysis::Spelling has those for the step itself.
#pragma once

#include <string>

#include "tracker/analysis/result/path.h"

namespace vramtrace::report {

// Such as "list, 4 items".
std::string TargetText(const analysis::PathStep& step);

}  // namespace vramtrace::report
