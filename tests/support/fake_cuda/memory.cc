// Plain, host, array and stream-ordered allocations.
#include <algorithm>

#include "tests/support/fake_cuda/driver.h"

namespace fake_cuda {
namespace {

template <class Address>
CUresult Allocate(Address* address, size_t size, Kind kind, uintptr_t at = 0) {
  Allocation allocation{kind, size};
  if (const CUresult error = cuCtxGetDevice(&allocation.device)) return error;
  if (size == 0) return CUDA_ERROR_INVALID_VALUE;
  if (kind == Kind::kDevice ? !HasRoom(allocation.device, size) : size > kCardBytes)
    return CUDA_ERROR_OUT_OF_MEMORY;
  cuCtxGetCurrent(&allocation.context);
  const Locked driver;
  if (at == 0) at = driver->New(size);
  if (!driver->allocations.emplace(at, allocation).second) return CUDA_ERROR_ALREADY_MAPPED;
  if constexpr (std::is_pointer_v<Address>) {
    *address = reinterpret_cast<Address>(at);
  } else {
    *address = at;
  }
  return CUDA_SUCCESS;
}

CUresult Free(uintptr_t address, Kind kind) {
  const Locked driver;
  const auto found = driver->allocations.find(address);
  if (found == driver->allocations.end() || found->second.kind != kind) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const auto pool = driver->pools.find(found->second.pool);
  if (pool != driver->pools.end()) pool->second.used -= found->second.size;
  driver->allocations.erase(found);
  return CUDA_SUCCESS;
}

CUresult Free(const void* address, Kind kind) {
  return Free(reinterpret_cast<uintptr_t>(address), kind);
}

CUstream PerThread(CUstream stream) { return stream != nullptr ? stream : CU_STREAM_PER_THREAD; }

}  // namespace

extern "C" {

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  return Allocate(address, size, Kind::kDevice);
}

CUresult cuMemAllocPitch(CUdeviceptr* address, size_t* pitch, size_t width, size_t height,
                         unsigned /*element_size*/) {
  *pitch = (width + 511) / 512 * 512;
  return Allocate(address, *pitch * height, Kind::kDevice);
}

CUresult cuMemAllocManaged(CUdeviceptr* address, size_t size, unsigned /*flags*/) {
  return Allocate(address, size, Kind::kDevice);
}

CUresult cuMemFree(CUdeviceptr address) { return Free(address, Kind::kDevice); }

CUresult cuMemAllocHost(void** address, size_t size) {
  return Allocate(address, size, Kind::kHostAllocated);
}

CUresult cuMemHostAlloc(void** address, size_t size, unsigned /*flags*/) {
  return Allocate(address, size, Kind::kHostAllocated);
}

CUresult cuMemFreeHost(void* address) { return Free(address, Kind::kHostAllocated); }

CUresult cuMemHostRegister(void* address, size_t size, unsigned /*flags*/) {
  return Allocate(&address, size, Kind::kHostRegistered, reinterpret_cast<uintptr_t>(address));
}

CUresult cuMemHostUnregister(void* address) { return Free(address, Kind::kHostRegistered); }

CUresult cuArrayCreate(CUarray* array, const CUDA_ARRAY_DESCRIPTOR* shape) {
  return Allocate(array, shape->Width, Kind::kArray);
}

CUresult cuArray3DCreate(CUarray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape) {
  return Allocate(array, shape->Width, Kind::kArray);
}

CUresult cuArrayDestroy(CUarray array) { return Free(array, Kind::kArray); }

CUresult cuMipmappedArrayCreate(CUmipmappedArray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape,
                                unsigned /*levels*/) {
  return Allocate(array, shape->Width, Kind::kArray);
}

CUresult cuMipmappedArrayDestroy(CUmipmappedArray array) { return Free(array, Kind::kArray); }

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  const Locked driver;
  const CUmemLocation& location = properties->location;
  *pool = driver->New<CUmemoryPool>();
  driver->pools[*pool].device = location.type == CU_MEM_LOCATION_TYPE_DEVICE ? location.id : kHost;
  return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
  const Locked driver;
  for (const Device& device : driver->devices) {
    if (device.pool == pool) return CUDA_ERROR_INVALID_VALUE;
  }
  return SuccessIf(driver->pools.erase(pool) != 0);
}

CUresult cuDeviceGetMemPool(CUmemoryPool* pool, CUdevice device) {
  const Locked driver;
  CUmemoryPool& own = driver->devices.at(device).pool;
  if (own == nullptr) own = driver->New<CUmemoryPool>();
  driver->pools[own].device = device;
  *pool = own;
  return CUDA_SUCCESS;
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  const Locked driver;
  const Pool& state = driver->pools.at(pool);
  const bool is_used = attribute == CU_MEMPOOL_ATTR_USED_MEM_CURRENT;
  *static_cast<uint64_t*>(value) = is_used ? state.used : state.reserved;
  return SuccessIf(is_used || attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
}

// The stand-in's pools keep their memory until they are trimmed, whatever the threshold.
CUresult cuMemPoolSetAttribute(CUmemoryPool /*pool*/, CUmemPool_attribute attribute,
                               void* /*value*/) {
  return SuccessIf(attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t kept) {
  const Locked driver;
  Pool& state = driver->pools.at(pool);
  state.reserved = std::clamp<uint64_t>(kept, state.used, state.reserved);
  return CUDA_SUCCESS;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, size_t size, CUmemoryPool pool,
                                 CUstream stream) {
  const Locked driver;
  if (size > kCardBytes) return CUDA_ERROR_OUT_OF_MEMORY;
  Pool& state = driver->pools.at(pool);
  const bool is_captured = driver->capturing.contains(stream);
  *address = driver->New(size);
  driver->allocations[*address] = {Kind::kDevice, size, state.device, nullptr,
                                   is_captured ? nullptr : pool};
  if (!is_captured) state.reserved = std::max(state.reserved, state.used += size);
  return CUDA_SUCCESS;
}

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t size, CUstream stream) {
  const Locked driver;
  CUdevice device = 0;
  if (driver->streams.contains(stream)) {
    device = driver->streams[stream];
  } else if (const CUresult error = cuCtxGetDevice(&device)) {
    return error;
  }
  CUmemoryPool pool = nullptr;
  cuDeviceGetMemPool(&pool, device);
  return cuMemAllocFromPoolAsync(address, size, pool, stream);
}

CUresult cuMemAllocAsync_ptsz(CUdeviceptr* address, size_t size, CUstream stream) {
  return cuMemAllocAsync(address, size, PerThread(stream));
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream /*stream*/) { return cuMemFree(address); }

CUresult cuMemFreeAsync_ptsz(CUdeviceptr address, CUstream stream) {
  return cuMemFreeAsync(address, PerThread(stream));
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  const Locked driver;
  if (!driver->allocations.contains(address)) return CUDA_ERROR_INVALID_VALUE;
  const Allocation& allocation = driver->allocations[address];
  if (attribute == CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE) {
    *static_cast<CUmemoryPool*>(value) = allocation.pool;
  } else if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) {
    *static_cast<int*>(value) = allocation.device;
  } else if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) {
    *static_cast<unsigned*>(value) =
        allocation.device == kHost ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
  } else {
    return CUDA_ERROR_NOT_SUPPORTED;
  }
  return CUDA_SUCCESS;
}

}  // extern "C"
}  // namespace fake_cuda
