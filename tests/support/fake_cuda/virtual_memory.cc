#include <fcntl.h>

#include "tests/support/fake_cuda/driver.h"

namespace fake_cuda {

using Handle = CUmemGenericAllocationHandle;

extern "C" {

CUresult cuMemAddressReserve(CUdeviceptr* address, size_t size, size_t /*alignment*/,
                             CUdeviceptr /*hint*/, unsigned long long /*flags*/) {
  *address = Locked()->New(size);
  return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size) {
  const Locked driver;
  return SuccessIf(driver->mappings.lower_bound(address) ==
                   driver->mappings.lower_bound(address + size));
}

CUresult cuMemCreate(Handle* handle, size_t size, const CUmemAllocationProp* /*properties*/,
                     unsigned long long /*flags*/) {
  if (size == 0 || size % kGranularity != 0) return CUDA_ERROR_INVALID_VALUE;
  const Locked driver;
  driver->handles.insert(*handle = driver->New());
  return CUDA_SUCCESS;
}

CUresult cuMemRetainAllocationHandle(Handle* handle, void* address) {
  const Locked driver;
  for (const auto& [begin, mapping] : driver->mappings) {
    if (reinterpret_cast<uintptr_t>(address) - begin >= mapping.size) continue;
    driver->handles.insert(*handle = mapping.handle);
    return CUDA_SUCCESS;
  }
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemExportToShareableHandle(void* file, Handle /*handle*/,
                                      CUmemAllocationHandleType /*type*/,
                                      unsigned long long /*flags*/) {
  *static_cast<int*>(file) = open("/dev/null", O_RDONLY | O_CLOEXEC);
  return CUDA_SUCCESS;
}

CUresult cuMemImportFromShareableHandle(Handle* handle, void* /*file*/,
                                        CUmemAllocationHandleType /*type*/) {
  return cuMemCreate(handle, kGranularity, nullptr, 0);
}

CUresult cuMemRelease(Handle handle) {
  return SuccessIf(!Locked()->handles.extract(handle).empty());
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset, Handle handle,
                  unsigned long long /*flags*/) {
  const Locked driver;
  return SuccessIf(offset == 0 && driver->handles.contains(handle) &&
                   driver->mappings.emplace(address, Mapping{size, handle}).second);
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size) {
  const Locked driver;
  const auto first = driver->mappings.find(address);
  if (first == driver->mappings.end()) return CUDA_ERROR_INVALID_VALUE;
  driver->mappings.erase(first, driver->mappings.lower_bound(address + size));
  return CUDA_SUCCESS;
}

}  // extern "C"
}  // namespace fake_cuda
