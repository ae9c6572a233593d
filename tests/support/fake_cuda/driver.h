// The state of the stand-in driver. Its addresses and handles are not host memory.
#pragma once

#include <cuda.h>

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <type_traits>

namespace fake_cuda {

inline constexpr int kDeviceCount = 3;
inline constexpr int kHost = -1;  // In place of a device.
inline constexpr size_t kCardBytes = size_t{80} << 30;
inline constexpr size_t kGranularity = 2 << 20;

enum class Kind { kDevice, kHostAllocated, kHostRegistered, kArray };

struct Allocation {
  Kind kind;
  size_t size;
  int device;
  CUcontext context = nullptr;  // Null if it outlives every context.
  CUmemoryPool pool = nullptr;
};

struct Pool {
  int device = 0;
  uint64_t used = 0;
  uint64_t reserved = 0;
};

struct Device {
  CUcontext primary = nullptr;
  int retains = 0;
  CUmemoryPool pool = nullptr;
  std::set<CUfunction> kernels;
  size_t unseen = 0;
};

struct Mapping {
  size_t size;
  CUmemGenericAllocationHandle handle;
};

struct Driver {
  std::recursive_mutex mutex;
  uintptr_t next_address = uintptr_t{1} << 45;  // Where nothing is mapped, but a pointer could be.
  std::array<Device, kDeviceCount> devices;
  std::map<CUcontext, int> contexts;  // To the device.
  std::map<uintptr_t, Allocation> allocations;
  std::map<CUmemoryPool, Pool> pools;
  std::multiset<CUmemGenericAllocationHandle> handles;  // One for each reference.
  std::map<CUdeviceptr, Mapping> mappings;
  std::map<CUstream, int> streams;  // To the device.
  std::set<CUstream> capturing;
  std::set<const void*> graphs;  // Executable ones too.

  template <class Handle = uintptr_t>
  Handle New(size_t size = 1) {
    const uintptr_t address = next_address;
    next_address += (size + kGranularity - 1) / kGranularity * kGranularity;
    if constexpr (std::is_pointer_v<Handle>) {
      return reinterpret_cast<Handle>(address);
    } else {
      return address;
    }
  }
};

// The driver, locked for a scope.
class Locked {
 public:
  Locked();
  Driver* operator->() const { return &driver_; }

 private:
  Driver& driver_;
  const std::lock_guard<std::recursive_mutex> lock_;
};

bool HasRoom(CUdevice device, size_t size);
bool HasRoomForContext(CUdevice device);

inline CUresult SuccessIf(bool is_valid) {
  return is_valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace fake_cuda

// cuda.h declares these only to programs built for per-thread default streams.
extern "C" {
CUresult cuMemAllocAsync_ptsz(CUdeviceptr* address, size_t size, CUstream stream);
CUresult cuMemFreeAsync_ptsz(CUdeviceptr address, CUstream stream);
}
