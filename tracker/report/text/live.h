// One frame of `watch`.
#pragma once

#include <cstddef>
#include <string>

#include "tracker/analysis/result/live.h"

namespace vramtrace::report {

// It is never wider or longer than it is told, and leaves out the least telling rows first.
std::string ToText(const analysis::LiveRun& run, size_t columns, size_t lines, bool has_colour);

}  // namespace vramtrace::report
