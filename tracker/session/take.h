// The stages of a snapshot, for the parts of this module that take one.
#pragma once

#include <cstdint>
#include <vector>

#include "tracker/record/recorder.h"

namespace vramtrace::session {

struct Scenery {
  record::Surroundings surroundings;
  std::vector<format::Pool> pools;
};

Scenery LookAround();
std::vector<format::Pool> LivePools();

// The first two stages of Capture.
format::Snapshot CaptureBlocks(uint32_t ending_fold, const Scenery& scenery,
                               size_t skipped_folds = 0);
bool NeedsHolders(const format::Snapshot& snapshot, uint64_t first_block,
                  uint64_t end_block = UINT64_MAX);

// The state now, ready to be saved. Blocks outside [first_block, end_block) need no holders for
// their own sake.
format::Snapshot Capture(uint32_t ending_fold, const Scenery& scenery, uint64_t first_block,
                         uint64_t end_block = UINT64_MAX);

}  // namespace vramtrace::session
