// What differs for folds that were found: their snapshots are taken as the next model is being
// built or the loop is left, while the loop's variables still hold the fold's own work.
#pragma once

#include <vector>

#include "tracker/analysis/leaks/suspects.h"

namespace vramtrace::analysis {

// The found fold that ended at this snapshot, or null.
const format::Fold* FoundFoldOf(const format::Snapshot& snapshot);

// The blocks of the folds so far that would outlive that one if the loop's variables let go. The
// heap's graph loses those variables, so that no path starts at one.
Blocks LeftoversOfFoundFolds(HeapModel& heap);

// Says why a cut frees less than the whole, where those variables are the reason.
void RemarkOnLoopVariables(const HeapModel& heap, std::vector<Suspect>& suspects);

// Adds the file and line to the boundaries that the shim knew only by a stack.
void NameBoundaries(HeapModel& heap, std::vector<format::Fold>& folds);

}  // namespace vramtrace::analysis
