// A library that brings the driver with it, as a Python extension does.
#include <cuda.h>
#include <dlfcn.h>

extern "C" {

CUdeviceptr AllocateInPlugin(size_t size) {
  CUcontext context = nullptr;
  CUdeviceptr address = 0;
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  return cuMemAlloc(&address, size) == CUDA_SUCCESS ? address : 0;
}

bool PluginFinds(void* handle, const char* name) { return dlsym(handle, name) != nullptr; }
}
