// <vramtrace/vramtrace.h>, and its overloads for LibTorch's tensors and modules.
#ifndef VRAMTRACE_TORCH_H_
#define VRAMTRACE_TORCH_H_

#include <torch/nn/module.h>
#include <torch/version.h>
#include <vramtrace/vramtrace.h>

#if TORCH_VERSION_MAJOR * 100 + TORCH_VERSION_MINOR >= 209
#include <c10/core/CachingDeviceAllocator.h>
#include <torch/cuda.h>
#define VRAMTRACE_HAS_DEVICE_ALLOCATOR 1
#endif

namespace vramtrace {

// Gives the tensor's storage a name of your own in reports. Returns false if it is not tracked.
inline bool Own(const std::string& name, const torch::Tensor& tensor) {
  return tensor.defined() && tensor.has_storage() && Own(name, tensor.storage().data());
}

// The same for the parameters and buffers that the module has now, so call it after to().
inline bool Own(const std::string& name, const torch::nn::Module& module) {
  bool any = false;
  for (const torch::Tensor& parameter : module.parameters()) any |= Own(name, parameter);
  for (const torch::Tensor& buffer : module.buffers()) any |= Own(name, buffer);
  return any;
}

template <class Contained>
bool Own(const std::string& name, const torch::nn::ModuleHolder<Contained>& module) {
  return Own(name, *module);
}

#ifdef VRAMTRACE_HAS_DEVICE_ALLOCATOR
namespace internal {

// Earlier versions offer this only through CUDA's headers and libc10_cuda.
inline void EmptyTorchCache() {
  if (!torch::cuda::is_available()) return;
  auto* allocator = dynamic_cast<c10::DeviceAllocator*>(c10::GetAllocator(c10::kCUDA));
  if (allocator != nullptr && allocator->initialized()) allocator->emptyCache();
}

inline const bool kEmptiesTorchCache = (empty_cache = EmptyTorchCache, true);

}  // namespace internal
#endif

}  // namespace vramtrace

#endif  // VRAMTRACE_TORCH_H_
