// Decides which chunks and objects may lead to a block, in one pass and with no edge stored, so
// that the graph need have only those.
#pragma once

#include "tracker/shim/heap/heap_map.h"
#include "tracker/shim/heap/pointer_finder.h"
#include "tracker/shim/heap/python_heap.h"

namespace vramtrace::heap {

// Marks each one kAncestor or kDeadEnd. If `heap` has no native chunks, any object with a native
// part counts as an ancestor. Returns whether every chunk could be read.
bool MarkAncestors(HeapMap& heap, bool has_chunks, PythonHeap* python, PointerFinder& finder);

}  // namespace vramtrace::heap
