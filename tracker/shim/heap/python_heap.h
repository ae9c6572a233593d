// The interpreter's side of a search for holders. Its functions are called in this order.
#pragma once

#include <deque>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "tracker/common/format/snapshot.h"
#include "tracker/shim/heap/heap_map.h"
#include "tracker/shim/heap/raw_graph.h"

namespace vramtrace::heap {

class PythonHeap {
 public:
  // Gets null, and the reason, if the interpreter cannot be read.
  using Work = std::function<void(PythonHeap* heap, const std::string& gap)>;

  virtual ~PythonHeap() = default;

  // The types whose objects hold no pointers, and may fill a chunk.
  virtual std::vector<uintptr_t> OpaqueTypes() const = 0;

  // Marks every object that could hold a block in `heap`, and adds the roots to `graph`.
  virtual void MarkObjects(const stack::ModuleList& modules, HeapMap& heap, RawGraph& graph) = 0;

  // Appends the marked objects that `object` refers to, except known dead ends. Returns the part of
  // it that is an extension's C struct, and may point anywhere.
  virtual Range ListReferents(uintptr_t object, std::deque<uintptr_t>& referents) = 0;

  // Adds the objects that are ancestors of a block, with their exact edges, and says what else to
  // scan.
  virtual void AddAncestors() = 0;

  // Fills in the types and the edges' names. `raw_ids` has the raw node of each of the snapshot's.
  virtual void Describe(std::span<const NodeId> raw_ids, format::Snapshot& snapshot) = 0;
};

// Set where the process has an interpreter. It calls `work` on a thread that holds the GIL.
using WithPythonHeap = void (*)(const PythonHeap::Work& work);
inline constinit WithPythonHeap with_python_heap = nullptr;
// Whether the interpreter's version is why it cannot be read.
inline constinit bool is_python_unsupported = false;

}  // namespace vramtrace::heap
