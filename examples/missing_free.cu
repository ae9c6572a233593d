// Plain CUDA: each fold smooths a signal between two buffers, and frees only one of them. The
// program knows nothing of vramtrace, which takes its NVTX ranges as folds.
//
//   vramtrace run --fold-range 'fold *' -- build/examples/missing_free [--fixed]
#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

constexpr int kLength = 4 << 20;
constexpr int kThreads = 256;

void Check(cudaError_t error) {
  if (error == cudaSuccess) return;
  std::fprintf(stderr, "missing_free: %s\n", cudaGetErrorString(error));
  std::exit(1);
}

__global__ void Smooth(const float* in, float* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = (in[max(i - 1, 0)] + in[i] + in[min(i + 1, kLength - 1)]) / 3;
}

// Returns what is left of a spike of height 1.
float SmoothSpike(int rounds, bool fixed) {
  float* signal = nullptr;
  float* scratch = nullptr;
  Check(cudaMalloc(&signal, kLength * sizeof(float)));
  Check(cudaMalloc(&scratch, kLength * sizeof(float)));

  float height = 1;
  Check(cudaMemset(signal, 0, kLength * sizeof(float)));
  Check(cudaMemcpy(signal + kLength / 2, &height, sizeof height, cudaMemcpyHostToDevice));
  for (int round = 0; round < rounds; ++round) {
    Smooth<<<kLength / kThreads, kThreads>>>(signal, scratch);
    Smooth<<<kLength / kThreads, kThreads>>>(scratch, signal);
  }
  Check(cudaGetLastError());
  Check(cudaMemcpy(&height, signal + kLength / 2, sizeof height, cudaMemcpyDeviceToHost));

  Check(cudaFree(signal));
  if (fixed) Check(cudaFree(scratch));  // The fix. Without it, the only pointer is lost here.
  return height;
}

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && std::string_view(argv[1]) == "--fixed";
  for (int k = 0; k < 4; ++k) {
    nvtxRangePushA(("fold " + std::to_string(k)).c_str());
    std::printf("fold %d: height %.4f\n", k, SmoothSpike(k + 1, fixed));
    nvtxRangePop();
  }
}
