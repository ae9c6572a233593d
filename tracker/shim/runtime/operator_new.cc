// hooks/exports.map keeps these local to the shim, so the program's own are not replaced.
#include <new>

#include "tracker/shim/runtime/private_heap.h"

void* operator new(size_t size) { return vramtrace::AllocatePrivate(size); }
void operator delete(void* pointer) noexcept { vramtrace::FreePrivate(pointer); }
void operator delete(void* pointer, size_t /*size*/) noexcept { vramtrace::FreePrivate(pointer); }
