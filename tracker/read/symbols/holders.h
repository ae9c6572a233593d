// Names the native part of the holder graph.
#pragma once

#include "tracker/common/format/snapshot.h"
#include "tracker/read/symbols/modules.h"

namespace vramtrace::symbols {

// Replaces the snapshot's node names and edge names, which are in the order of their nodes and
// edges. Those of which nothing is known have no record.
void NameHolders(format::Snapshot& snapshot, const Modules& modules);

}  // namespace vramtrace::symbols
