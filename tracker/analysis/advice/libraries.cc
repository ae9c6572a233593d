#include "tracker/analysis/advice/libraries.h"

#include "tracker/common/base/whose_code.h"

namespace vramtrace::advice {
namespace {

constexpr std::string_view kWorkspaceFix =
    "This is a one-time cost. torch._C._cuda_clearCublasWorkspaces(), or "
    "at::cuda::clearCublasWorkspaces() in C++, frees it until the next matrix product.";
constexpr std::string_view kStreamFix =
    "cuBLAS keeps a workspace for every stream and thread that it has run on. Make the stream once "
    "and reuse it in each fold, or call torch._C._cuda_clearCublasWorkspaces() after each.";
constexpr std::string_view kHandleFix =
    "This is a one-time cost, which goes with the library's handle.";
constexpr std::string_view kGrowingHandleFix =
    "Each fold makes a new handle or plan. Make it once, or destroy it as the fold ends.";

constexpr Library kLibraries[] = {
    {"", "getCurrentCUDABlasHandle", "cuBLAS workspaces", kWorkspaceFix, kStreamFix},
    {"", "getCurrentCUDABlasLtHandle", "cuBLAS workspaces", kWorkspaceFix, kStreamFix},
    {"", "CUDABlasLtWorkspace", "cuBLAS workspaces", kWorkspaceFix, kStreamFix},
    {"", "CublasLtWorkspace", "cuBLAS workspaces", kWorkspaceFix, kStreamFix},
    {"", "at::cuda::setWorkspaceForHandle", "cuBLAS workspaces", kWorkspaceFix, kStreamFix},
    {"", "_cudnn_init_dropout_state", "cuDNN dropout state",
     "This is a one-time cost for each device."},
    {"",
     "CUDAGeneratorState::",
     "random number state for CUDA graphs",
     "It goes with the last graph.",
     {},
     false,
     true},
    {"",
     "CUDAGeneratorCaptureState::",
     "random number state for CUDA graphs",
     "It goes with its graph.",
     {},
     false,
     true},
    {"",
     "CachingHostAllocator",
     "PyTorch's cache of pinned memory",
     "Later pinned tensors reuse it. torch._C._host_emptyCache() frees it.",
     {},
     true},
    {"libcublas", "", "cuBLAS handles", kHandleFix, kGrowingHandleFix},
    {"libcudnn", "", "cuDNN handles and plans", kHandleFix, kGrowingHandleFix},
    {"libcufft", "", "cuFFT plans",
     "cufftDestroy frees a plan. In PyTorch, call torch.backends.cuda.cufft_plan_cache.clear()."},
    {"libcusolver", "", "cuSOLVER handles", kHandleFix, kGrowingHandleFix},
    {"libcusparse", "", "cuSPARSE handles", kHandleFix, kGrowingHandleFix},
    {"libcurand", "", "cuRAND generators", kHandleFix, kGrowingHandleFix},
    {"libcupti", "", "the profiler's buffers", "They go when profiling ends."},
    {"libnccl", "", "NCCL buffers",
     "They go with the communicator: torch.distributed.destroy_process_group()."},
    {"xla_cuda_plugin", "", "XLA's memory pool",
     "JAX keeps it for reuse. XLA_PYTHON_CLIENT_ALLOCATOR=platform makes it give memory back.",
     "JAX's arrays live in this pool, and are not tracked one by one. jax.live_arrays() lists "
     "them."},
};

}  // namespace

const Library* FindLibrary(std::string_view module, std::string_view function, bool is_tensor) {
  for (const Library& library : kLibraries) {
    // A library's own driver calls are its own. A tensor made beneath it is a callback's.
    const bool matches = library.module.empty()
                             ? function.find(library.function) != function.npos
                             : !is_tensor && rules::BaseName(module).starts_with(library.module);
    if (matches) return &library;
  }
  return nullptr;
}

}  // namespace vramtrace::advice
