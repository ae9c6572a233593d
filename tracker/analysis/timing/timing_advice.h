// The words for a limit.
#pragma once

#include <string>

#include "tracker/analysis/timing/timing.h"

namespace vramtrace::analysis {

Limit LimitOf(format::Doing doing);

std::string Percent(double share);

// Fills in the reason and the advice. `doing` is what most of the limit's time went to.
void Advise(const format::Slice& slice, format::Doing doing, uint32_t retries, TimeResult& result);

}  // namespace vramtrace::analysis
