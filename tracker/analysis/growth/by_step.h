// Finds the holders that pile up from step to step, outside folds.
#pragma once

#include <deque>
#include <vector>

#include "tracker/analysis/growth/step_history.h"
#include "tracker/analysis/leaks/suspects.h"

namespace vramtrace::analysis {

// Those of the `blocks` whose chain of calls has piled up. It needs no names and no graph.
Blocks PilingBlocks(const Blocks& blocks, const NamedStacks& stacks, const StepHistory& history);

// Takes the blocks that pile up out of `blocks`, which are the heap's, and returns them by holder.
std::vector<Suspect> FindSuspectsOfSteps(HeapModel& heap, Blocks& blocks,
                                         const StepHistory& history, size_t explained);

// The same for `piling` blocks of a later moment, whose stacks are in `later`. One that the heap
// lacks goes to the holder of the blocks that the same calls made, and is kept in `copies`.
std::vector<Suspect> FindSuspectsOfLaterSteps(HeapModel& heap, Blocks& piling,
                                              const NamedStacks& later, const StepHistory& history,
                                              size_t explained, std::deque<format::Block>& copies);

}  // namespace vramtrace::analysis
