// Lays out what a gate concluded.
#pragma once

#include <string>

#include "tracker/analysis/gate/gate.h"

namespace vramtrace::report {

// As in "8.0 MiB more each fold, over the limit of 1.0 MiB."
std::string GateSentence(const gate::Judgement& judgement);

// What a person would know a finding by: its holder as far as the cut, or else its site.
std::string HolderOrSite(const analysis::Finding& finding);

std::string ToText(const gate::Judgement& judgement, bool in_full, bool has_colour);

}  // namespace vramtrace::report
