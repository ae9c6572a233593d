// torch.cuda._memory_viz can turn a torch.profiler run into a snapshot. It knows nothing of the
// allocator, so it makes up one segment that spans each device's addresses.
#pragma once

#include "tracker/read/torch_snapshot/snapshot.h"

namespace vramtrace::torch_snapshot {

// Gives each live block a segment of its own, so that no gap counts as reserved. `cpu` is the
// number that stands for the CPU.
void AdaptProfile(format::Device cpu, Snapshot& snapshot);

}  // namespace vramtrace::torch_snapshot
