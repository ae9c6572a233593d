// The native roots: globals, thread-locals, and each thread's live frames.
#pragma once

#include "tracker/snapshot/memory_map.h"
#include "tracker/snapshot/scanner.h"

namespace vramtrace::snapshot {

// Their records name a module by its index in `modules`, plus one.
void ScanNativeRoots(const stack::ModuleList& modules, const MemoryMap& map, RawGraph& graph,
                     Scanner& scanner);

}  // namespace vramtrace::snapshot
