// Another tool's hook, which finds the driver as such tools do: next in line, or else by its name.
#include <cuda.h>
#include <dlfcn.h>

extern "C" {

int interposed_calls = 0;

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  ++interposed_calls;
  void* next = dlsym(RTLD_NEXT, "cuMemAlloc_v2");
  if (next == nullptr) next = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemAlloc_v2");
  return reinterpret_cast<decltype(cuMemAlloc)*>(next)(address, size);
}
}
