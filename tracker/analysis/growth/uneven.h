// Growth is that of the last fold, which may be unlike the others: a leak in every second fold may
// show none, and a holder of the latest few results may show some.
#pragma once

#include "tracker/analysis/pipeline/result.h"

namespace vramtrace::analysis {

struct Leak;

// Whether several folds added to the finding, though the last did not.
bool GrowsUnevenly(const Finding& finding, const ProcessResult& process);

// Gives kDropsOldest to each leak from whose sites a block of an earlier fold than any that it
// holds was freed since `previous`.
void MarkDroppers(const format::Snapshot& previous, const format::Snapshot& last,
                  std::vector<Leak>& leaks);

// For a result whose growth is that of one fold, and no mean.
void AddSwings(ProcessResult& result);

}  // namespace vramtrace::analysis
