// Gives the Python objects that lead to blocks their types, and their edges the names that a
// person would type.
#pragma once

#include <span>

#include "hooks/python/object_graph.h"
#include "tracker/common/format/snapshot.h"

namespace vramtrace::python {

void NameObjects(const ObjectGraph& graph, std::span<const NodeId> raw_ids,
                 format::Snapshot& snapshot);

}  // namespace vramtrace::python
