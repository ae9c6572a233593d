// A data set of a million tensors from before the first fold is in no finding. Each snapshot has
// such a crowd as one block, so that it is not searched for, named and written again and again.
#pragma once

#include <cstdint>

#include "tracker/common/format/snapshot.h"
#include "tracker/shim/recorder/block_table.h"

namespace vramtrace::recorder {

// Fills the snapshot's blocks, in id order, and its crowds. Tensors with ids under `first_block`
// may be merged.
void ExportBlocks(const BlockTable& table, uint64_t first_block, format::Snapshot& snapshot);

}  // namespace vramtrace::recorder
