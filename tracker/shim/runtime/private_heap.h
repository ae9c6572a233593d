// The shim's own operator new is in private_heap.cc.
#pragma once

namespace vramtrace {

// Call in a new copy of the process, where a thread that is gone may hold one of the heap's locks.
void RestartPrivateHeap();

}  // namespace vramtrace
