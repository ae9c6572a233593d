// A worker that uses the CUDA runtime alone.
#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>

#include "serve.h"

constexpr int kLength = 1 << 20;
constexpr int kThreads = 256;

void Check(cudaError_t error) {
  if (error == cudaSuccess) return;
  std::fprintf(stderr, "raw_cuda: %s\n", cudaGetErrorString(error));
  std::exit(1);
}

__global__ void Smooth(const float* in, float* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = (in[max(i - 1, 0)] + in[i] + in[min(i + 1, kLength - 1)]) / 3;
}

float* Allocate() {
  float* data = nullptr;
  Check(cudaMalloc(&data, kLength * sizeof(float)));
  return data;
}

void AllocateAndFree() { Check(cudaFree(Allocate())); }

void Step() {
  float* signal = Allocate();
  float* scratch = Allocate();
  Check(cudaMemset(signal, 0, kLength * sizeof(float)));
  for (int round = 0; round < 10; ++round) {
    Smooth<<<kLength / kThreads, kThreads>>>(signal, scratch);
    Smooth<<<kLength / kThreads, kThreads>>>(scratch, signal);
  }
  Check(cudaGetLastError());
  Check(cudaDeviceSynchronize());
  Check(cudaFree(signal));
  Check(cudaFree(scratch));
}

int main() {
  Step();
  bench::Serve({
      {"cuda-malloc", [] { return bench::Repeat(10, 1, AllocateAndFree); }},
      {"cuda-step", [] { return bench::Repeat(3, 2, Step); }},
  });
}
