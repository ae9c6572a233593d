// Judges found folds. Their snapshots are taken as the next model is being built or the loop is
// left, while the loop's variables still hold the fold's own work. The shim only marks the edges
// that are such variables. What those hide, and what each fold really left, is decided here.
#pragma once

#include <map>
#include <vector>

#include "tracker/analysis/leaks/suspects.h"

namespace vramtrace::analysis {

// The found fold that ended at this snapshot, or null.
const format::Fold* FoundFoldOf(const format::Snapshot& snapshot);

using BytesByDevice = std::map<format::Device, uint64_t>;

// What the folds so far have left behind at one snapshot.
struct Leftovers {
  Blocks blocks;
  // Replaces the provisional level of the snapshot's found fold. Empty if it needs no replacing, or
  // there is no graph to tell.
  BytesByDevice level;
  // The ids of the blocks in loop variables that have gathered several folds' blocks.
  absl::flat_hash_set<uint64_t> gathered;
};

// Leaves out what would be freed if the loop's variables let go. The heap's graph loses those
// variables, so that no path starts at one. `later` is from a later snapshot, if there is one: a
// list that has only the first fold's blocks cannot yet be told from a variable that each pass
// assigns.
Leftovers LeftoversOfFoundFolds(HeapModel& heap, const Leftovers& later = {});

// The folds, with the levels that their graphs gave. `levels` is by fold id.
std::vector<format::Fold> WithJudgedLevels(std::vector<format::Fold> folds,
                                           const std::map<uint32_t, BytesByDevice>& levels);

// Says why a cut frees less than the whole, where those variables are the reason.
void RemarkOnLoopVariables(const HeapModel& heap, std::vector<Suspect>& suspects);

// Adds the file and line to the boundaries that the shim knew only by a stack.
void NameBoundaries(HeapModel& heap, std::vector<format::Fold>& folds);

}  // namespace vramtrace::analysis
