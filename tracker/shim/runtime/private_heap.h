// The heap behind the shim's own operator new. The shim's tables point at every block, so they must
// stay out of the heap that snapshots search for holders. They also must not change that heap, or
// call a hooked malloc.
#pragma once

#include <cstddef>

namespace vramtrace {

void* AllocatePrivate(size_t size);  // Throws std::bad_alloc.
void FreePrivate(void* pointer);

// Call in a new copy of the process, where a thread that is gone may hold one of the heap's locks.
void RestartPrivateHeap();

}  // namespace vramtrace
