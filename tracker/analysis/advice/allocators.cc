#include "tracker/analysis/advice/allocators.h"

#include <algorithm>

#include "tracker/common/base/whose_code.h"

namespace vramtrace::advice {
namespace {

constexpr Allocator kAllocators[] = {
    {"libc10_cuda", "PyTorch",
     "PyTorch keeps what its tensors have freed, and others cannot use it. Drop the tensors that "
     "you are done with, and call torch.cuda.empty_cache() before this line."},
    {"/cupy", "CuPy",
     "CuPy keeps what its arrays have freed. Drop them and call "
     "cupy.get_default_memory_pool().free_all_blocks(), or cap the pool with "
     "CUPY_GPU_MEMORY_LIMIT."},
    {"xla_cuda_plugin", "JAX",
     "JAX takes most of the card as it starts. Set XLA_PYTHON_CLIENT_PREALLOCATE=false, or lower "
     "XLA_PYTHON_CLIENT_MEM_FRACTION."},
    {"tensorflow", "TensorFlow",
     "TensorFlow takes most of the card as it starts. Set TF_FORCE_GPU_ALLOW_GROWTH=true, or hide "
     "the card from it with tf.config.set_visible_devices([], \"GPU\")."},
    {"onnxruntime", "ONNX Runtime", "Set gpu_mem_limit in its CUDA provider's options."},
    {"libffi", "ctypes", ""},
    {"_ctypes.", "ctypes", ""},
};

constexpr std::string_view kWorkspaceTrials[] = {"generate_and_filter_plans", "try_plans",
                                                 "try_configs", "run_single_conv", "AlgoIterator"};

}  // namespace

const Allocator* FindAllocator(std::string_view module_path) {
  for (const Allocator& allocator : kAllocators) {
    if (module_path.find(allocator.in_path) != std::string_view::npos) return &allocator;
  }
  return nullptr;
}

const Allocator& TorchAllocator() { return kAllocators[0]; }

bool IsDriverOrRuntime(std::string_view module_path) {
  return rules::BaseName(module_path).starts_with("libcuda");
}

bool TriesWorkspaces(std::string_view function) {
  return function.starts_with("at::native::") &&
         std::any_of(std::begin(kWorkspaceTrials), std::end(kWorkspaceTrials),
                     [&](auto trial) { return function.find(trial) != std::string_view::npos; });
}

}  // namespace vramtrace::advice
