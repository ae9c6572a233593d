// Captures the holder graph: one graph over Python's heap and the native one.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "tracker/format/snapshot.h"
#include "tracker/snapshot/raw_graph.h"

namespace vramtrace::snapshot {

// The interpreter's side. It holds the GIL for as long as it lives.
class PythonHeap {
 public:
  virtual ~PythonHeap() = default;

  // Adds the objects, the roots and the exact edges, and says what else to scan.
  virtual void AddTo(RawGraph& graph) = 0;

  // Fills in the types and the edges' names. `raw_ids` has the raw node of each of the snapshot's.
  virtual void Describe(const RawGraph& graph, std::span<const NodeId> raw_ids,
                        format::Snapshot& snapshot) = 0;
};

// Set where the process has an interpreter. It returns null, and says why, if that cannot be read.
using OpenPythonHeap = std::unique_ptr<PythonHeap> (*)(std::string& gap);
inline constinit OpenPythonHeap open_python_heap = nullptr;

// Adds the graph that leads to the snapshot's blocks and pools, and to the Python object at
// `subject`. Returns that object's node in the snapshot, or kNoNode.
NodeId CaptureHolders(format::Snapshot& snapshot, uintptr_t subject = 0);

}  // namespace vramtrace::snapshot
