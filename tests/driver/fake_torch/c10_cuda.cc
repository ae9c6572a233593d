#include "tests/driver/fake_torch/torch.h"

CUdeviceptr c10::AllocateAsync(size_t size, CUmemoryPool pool) {
  CUdeviceptr address = 0;
  return cuMemAllocFromPoolAsync(&address, size, pool, nullptr) == CUDA_SUCCESS ? address : 0;
}

namespace at::cuda {

MemPool::MemPool(bool is_user_created) : is_user_created(is_user_created) {}
MemPool::~MemPool() { is_user_created = false; }

void CUDAGraph::capture_begin(PoolName pool, cudaStreamCaptureMode /*mode*/) {
  static unsigned long long count = 0;
  name = pool != PoolName() ? pool : PoolName(++count, 0);
}

CUDAGraph::PoolName CUDAGraph::pool() { return name; }

}  // namespace at::cuda
