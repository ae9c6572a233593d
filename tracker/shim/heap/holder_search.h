// Searches back from the blocks, and keeps the nodes and edges that may hold them. It drops only
// what is surely no holder. The analysis judges the rest, with DWARF to help.
#pragma once

#include <vector>

#include "tracker/common/format/snapshot.h"
#include "tracker/shim/heap/raw_graph.h"
#include "tracker/shim/heap/rtti.h"

namespace vramtrace::heap {

// Fills the snapshot's nodes and edges, and returns the raw node behind each of them. Python's are
// left for the interpreter's side to describe. The holders of `subject` are kept too.
std::vector<NodeId> KeepHolders(const RawGraph& graph, Rtti& rtti, format::Snapshot& snapshot,
                                NodeId subject = kNoNode);

}  // namespace vramtrace::heap
