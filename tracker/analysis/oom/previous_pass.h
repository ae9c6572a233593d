// A fold is found as the second model gets its first parameter, and memory may run out just before.
#pragma once

#include <cstdint>

#include "absl/container/flat_hash_set.h"
#include "tracker/analysis/leaks/suspects.h"

namespace vramtrace::analysis {

// If the failure is at a place that last allocated before the program trained, the ids of what that
// pass made there: its model with all its training state, or else only that place's blocks.
absl::flat_hash_set<uint64_t> BlocksOfPreviousPass(HeapModel& state, const format::Oom& oom);

}  // namespace vramtrace::analysis
