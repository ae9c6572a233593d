// Captures the holder graph: one graph over Python's heap and the native one.
#pragma once

#include "tracker/common/format/snapshot.h"
#include "tracker/shim/heap/still_process.h"

namespace vramtrace::heap {

// Adds the graph that leads to the snapshot's blocks and pools, and to the Python object at
// `subject`. Returns that object's node in the snapshot, or kNoNode.
NodeId CaptureHolders(const StillProcess& process, format::Snapshot& snapshot, uintptr_t subject);

}  // namespace vramtrace::heap
