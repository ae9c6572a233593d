// What stands in for the search of a heap that cannot be walked, as tcmalloc's and jemalloc's.
#pragma once

#include "tracker/snapshot/raw_graph.h"
#include "tracker/snapshot/rtti.h"
#include "tracker/snapshot/scanner.h"

namespace vramtrace::snapshot {

// Adds the tensors, storages and autograd nodes that Python's objects lead to. No chunk's size is
// known and none was cleared, so it reads only fields that are known to be set. What autograd has
// saved for a backward pass is not among them.
void FollowTorchObjects(RawGraph& graph, Rtti& rtti, Scanner& scanner);

}  // namespace vramtrace::snapshot
