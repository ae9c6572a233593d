// Lays out an analysis for people and for programs. docs/reports.md describes both.
#pragma once

#include <string>

#include "tracker/analysis/result.h"

namespace vramtrace::report {

// Unless `in_full`, it keeps to about a screen, and says how much it left out.
std::string ToText(const analysis::Result& result, bool in_full);

std::string ToJson(const analysis::Result& result);

}  // namespace vramtrace::report
