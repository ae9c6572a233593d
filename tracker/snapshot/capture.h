// Captures the holder graph: one graph over Python's heap and the native one.
#pragma once

#include "tracker/format/snapshot.h"
#include "tracker/snapshot/still_process.h"

namespace vramtrace::snapshot {

// Adds the graph that leads to the snapshot's blocks and pools, and to the Python object at
// `subject`. Returns that object's node in the snapshot, or kNoNode.
NodeId CaptureHolders(const StillProcess& process, format::Snapshot& snapshot, uintptr_t subject);

}  // namespace vramtrace::snapshot
