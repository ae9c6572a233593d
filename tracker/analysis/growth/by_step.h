// What grows from step to step, in a run with no folds. One snapshot tells, since each block's id
// says in which step it was made.
#pragma once

#include <optional>
#include <vector>

#include "tracker/analysis/leaks/suspects.h"

namespace vramtrace::analysis {

// Takes the blocks that pile up out of `blocks`, and returns them by holder.
std::vector<Suspect> FindSuspectsOfSteps(HeapModel& heap, Blocks& blocks, size_t explained);

// Nothing unless the blocks pile up.
std::optional<int64_t> BytesPerStep(const format::Steps& steps,
                                    const std::vector<Survivor>& blocks);

// Adds what grew at an earlier snapshot and has been released since, as a function's list is when
// the function returns.
void AddEarlierGrowth(const ProcessResult& earlier, ProcessResult& result);

}  // namespace vramtrace::analysis
