// Finds the chunks that glibc's malloc has handed out. This alone knows glibc's layout, and only
// reads it.
#pragma once

#include <span>

#include "tracker/shim/heap/heap_map.h"
#include "tracker/shim/heap/memory_map.h"
#include "tracker/shim/heap/still_process.h"

namespace vramtrace::heap {

// Adds the chunks of every arena, those with mappings of their own, and the anonymous memory
// between. Free ones and the CUDA driver's are opaque, as is one that a Python object of an
// `opaque_types` fills. Returns why the result is not to be trusted, or null.
const char* MapGlibcHeap(const StillProcess& process, const MemoryMap& memory,
                         std::span<const uintptr_t> opaque_types, HeapMap& heap);

}  // namespace vramtrace::heap
