// The native roots: globals, thread-locals, and each thread's live frames.
#pragma once

#include "tracker/snapshot/memory_map.h"
#include "tracker/snapshot/scanner.h"
#include "tracker/snapshot/still_process.h"

namespace vramtrace::snapshot {

// Their records name a module by its index in the process's list, plus one.
void ScanNativeRoots(const StillProcess& process, const MemoryMap& map, RawGraph& graph,
                     Scanner& scanner);

}  // namespace vramtrace::snapshot
