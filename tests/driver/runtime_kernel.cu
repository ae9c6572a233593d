// A kernel, so that the runtime registers and loads a module as it does in any CUDA program.
#include <cuda_runtime.h>

__global__ void Store(int* target, int value) { *target = value; }

cudaError_t StoreOnDevice(int* target, int value) {
  Store<<<1, 1>>>(target, value);
  return cudaGetLastError();
}
