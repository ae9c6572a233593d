// LibTorch's tensors: those on the CPU, and the blocks of the CUDA caching allocator.
#include <cstddef>
#include <cstdint>

#include "hooks/cuda/private_pools.h"
#include "hooks/loader/attach.h"
#include "hooks/loader/hook.h"
#include "tracker/base/safe_read.h"
#include "tracker/record/recorder.h"

namespace vramtrace::torch {

using record::Level;
using record::Recorder;

// As c10::Device.
struct Device {
  static constexpr int8_t kCuda = 1;
  int8_t type;
  int8_t index;
};

VRAMTRACE_HOOK(void*, AllocCpu, "_ZN3c109alloc_cpuEm", size_t size) {
  void* data = VRAMTRACE_REAL(AllocCpu)(size);
  if (data == nullptr) return data;
  Guarded([&] {
    Recorder::Get().Add({.address = AddressOf(data), .size = size, .device = format::kCpu});
    loader::RetryAttach();
  });
  return data;
}

VRAMTRACE_HOOK(void, FreeCpu, "_ZN3c108free_cpuEPv", void* data) {
  if (data != nullptr) Guarded([&] { Recorder::Get().Remove(Level::kTensor, AddressOf(data)); });
  VRAMTRACE_REAL(FreeCpu)(data);
}

// The caching allocator calls this under its lock for every block, with a negative size for a free.
VRAMTRACE_HOOK(void, ReportMemoryUsage, "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE",
               void* data, int64_t size, size_t allocated, size_t reserved, Device device) {
  if (device.type == Device::kCuda && size > 0) {
    Guarded([&] {
      Recorder::Get().Add(
          {.address = AddressOf(data), .size = static_cast<uint64_t>(size), .device = device.index},
          allocated);
      if (cuda::IsAnyCaptureActive()) cuda::NoteTensorInCapture(AddressOf(data));
      loader::RetryAttach();
    });
  } else if (device.type == Device::kCuda && size < 0) {
    Guarded([&] { Recorder::Get().Remove(Level::kTensor, AddressOf(data), allocated); });
  }
  VRAMTRACE_REAL(ReportMemoryUsage)(data, size, allocated, reserved, device);
}

}  // namespace vramtrace::torch
