// Lays out an analysis for people and for programs. docs/reports.md describes both.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "tracker/analysis/gate/gate.h"
#include "tracker/analysis/result/result.h"

namespace vramtrace::report {

// Unless `in_full`, it keeps to about a screen, and says how much it left out.
std::string ToText(const analysis::Result& result, bool in_full, bool has_colour = false);

std::string ToJson(const analysis::Result& result);

// The same in pieces, since that of a large job runs to hundreds of megabytes.
void WriteJson(const analysis::Result& result, const std::function<void(std::string_view)>& write,
               const gate::Judgement* judgement = nullptr);

}  // namespace vramtrace::report
