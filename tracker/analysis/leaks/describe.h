// Turns a suspect into a finding: what it is made of, where it came from, and what to do.
#pragma once

#include "tracker/analysis/leaks/owners.h"
#include "tracker/analysis/leaks/suspects.h"

namespace vramtrace::analysis {

// `piles_up` says whether it does so from fold to fold.
Finding Describe(HeapModel& heap, Owners& owners, const Suspect& suspect, bool piles_up);

// As in "weights".
const char* PluralOf(format::Role role);

}  // namespace vramtrace::analysis
