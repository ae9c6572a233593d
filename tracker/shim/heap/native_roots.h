// The native roots: globals, thread-locals, and each thread's live frames.
#pragma once

#include "tracker/shim/heap/memory_map.h"
#include "tracker/shim/heap/scanner.h"
#include "tracker/shim/heap/still_process.h"

namespace vramtrace::heap {

// Their records name a module by its index in the process's list, plus one.
void ScanNativeRoots(const StillProcess& process, const MemoryMap& map, RawGraph& graph,
                     Scanner& scanner);

}  // namespace vramtrace::heap
