// The LibTorch objects that keep segments private: CUDAGraph and MemPool.
#include <cstdint>

#include "hooks/cuda/private_pools.h"
#include "hooks/loader/hook.h"
#include "hooks/loader/prefix_hook.h"
#include "tracker/shim/runtime/guard.h"

namespace vramtrace::torch {

using loader::Arguments;

// As c10::MempoolId_t.
struct PoolName {
  uint64_t first;
  uint64_t second;
};

VRAMTRACE_HOOK(void, CaptureBegin,
               "_ZN2at4cuda9CUDAGraph13capture_beginESt4pairIyyE21cudaStreamCaptureMode",
               uintptr_t graph, PoolName name, int mode) {
  Guarded([&] { cuda::NoteTorchCaptureComing(graph, {name.first, name.second}); });
  VRAMTRACE_REAL(CaptureBegin)(graph, name, mode);
}

VRAMTRACE_HOOK(PoolName, PoolOfGraph, "_ZN2at4cuda9CUDAGraph4poolEv", uintptr_t graph) {
  const PoolName name = VRAMTRACE_REAL(PoolOfGraph)(graph);
  Guarded([&] { cuda::NoteTorchPoolName(graph, {name.first, name.second}); });
  return name;
}

VRAMTRACE_PREFIX_HOOK(CreateMemPool, "_ZN2at4cuda7MemPoolC", const Arguments& arguments) {
  Guarded([&] { cuda::NoteMemPoolCreated(arguments[0]); });
}

VRAMTRACE_PREFIX_HOOK(DestroyMemPool, "_ZN2at4cuda7MemPoolD", const Arguments& arguments) {
  Guarded([&] { cuda::NoteMemPoolDestroyed(arguments[0]); });
}

// Older versions have it in c10. The first of them make one for every graph and have no
// destructor, so there its life cannot be followed.
VRAMTRACE_SYMBOL(c10_destructor, "_ZN3c104cuda7MemPoolD1Ev");

VRAMTRACE_PREFIX_HOOK(CreateC10MemPool, "_ZN3c104cuda7MemPoolC", const Arguments& arguments) {
  if (c10_destructor.Find() != nullptr) CreateMemPool(arguments);
}

VRAMTRACE_PREFIX_HOOK(DestroyC10MemPool, "_ZN3c104cuda7MemPoolD", const Arguments& arguments) {
  DestroyMemPool(arguments);
}

}  // namespace vramtrace::torch
