// IPython keeps each cell's result and the last error in half a dozen places, all of which must let
// go together. So its output history is one holder here, and its last traceback another.
#pragma once

#include <vector>

#include "tracker/analysis/leaks/suspects.h"

namespace vramtrace::analysis {

// As GroupRetained, which is all that it does outside a notebook.
std::vector<Suspect> GroupRetainedInNotebook(HeapModel& heap, const std::vector<Survivor>& blocks,
                                             size_t explained);

}  // namespace vramtrace::analysis
