// Decides which chunks and objects may lead to a block, in one pass and with no edge stored, so
// that the graph need have only those.
#pragma once

#include "tracker/shim/heap/heap_map.h"
#include "tracker/shim/heap/pointer_finder.h"
#include "tracker/shim/heap/python_heap.h"

namespace vramtrace::heap {

// Leaves each one kLeading or kBarren. Where the native heap is not in `heap`, any object with a
// native part is taken to lead. Returns whether every chunk could be read.
bool MarkAncestors(HeapMap& heap, bool has_chunks, PythonHeap* python, PointerFinder& finder);

}  // namespace vramtrace::heap
