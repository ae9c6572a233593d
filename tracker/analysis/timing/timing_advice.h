// The words for a limit.
#pragma once

#include <string>

#include "tracker/analysis/timing/timing.h"

namespace vramtrace::analysis {

// Communication or copying is named where it takes over a third of the busy time.
inline constexpr uint64_t kBusyPerMajorPart = 3;

Limit LimitOf(format::Doing doing);

std::string Percent(double share);

// Fills in the reason and the advice. `doing` is what most of the limit's time went to.
void Advise(const format::Slice& slice, format::Doing doing, uint32_t retries, TimeResult& result);

}  // namespace vramtrace::analysis
