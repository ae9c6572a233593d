// cuGetProcAddress, which chooses among a name's functions by version and by default stream.
#include <string_view>

#include "tests/support/fake_cuda/driver.h"

namespace fake_cuda {
namespace {

struct Version {
  std::string_view name;
  int since;
  void* function;
  void* per_thread = nullptr;
};

template <class Function>
void* Untyped(Function* function) {
  return reinterpret_cast<void*>(function);
}

CUresult OldGetProcAddress(const char* name, void** function, int version, cuuint64_t flags) {
  return cuGetProcAddress(name, function, version, flags, nullptr);
}

CUresult OldMemAlloc(unsigned* /*address*/, unsigned /*size*/) {
  return CUDA_ERROR_INVALID_CONTEXT;
}

// A function of a CUDA to come, whose parameters nobody can know.
CUresult FutureMemAllocManaged() { return CUDA_SUCCESS; }

}  // namespace

extern "C" CUresult cuGetProcAddress(const char* name, void** function, int version,
                                     cuuint64_t flags, CUdriverProcAddressQueryResult* status) {
  const Version versions[] = {
      {"cuGetProcAddress", 11030, Untyped(OldGetProcAddress)},
      {"cuGetProcAddress", 12000, Untyped(cuGetProcAddress)},
      {"cuDeviceGetCount", 2000, Untyped(cuDeviceGetCount)},
      {"cuMemAlloc", 2000, Untyped(OldMemAlloc)},
      {"cuMemAlloc", 3020, Untyped(cuMemAlloc)},
      {"cuMemAllocManaged", 6000, Untyped(cuMemAllocManaged)},
      {"cuMemAllocManaged", 99000, Untyped(FutureMemAllocManaged)},
      {"cuMemFree", 3020, Untyped(cuMemFree)},
      {"cuMemAllocAsync", 11020, Untyped(cuMemAllocAsync), Untyped(cuMemAllocAsync_ptsz)},
      {"cuMemFreeAsync", 11020, Untyped(cuMemFreeAsync), Untyped(cuMemFreeAsync_ptsz)},
  };
  const bool is_per_thread = (flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) != 0;
  *function = nullptr;
  for (const Version& known : versions) {
    if (known.name != name || known.since > version) continue;
    *function = is_per_thread && known.per_thread != nullptr ? known.per_thread : known.function;
  }
  if (status != nullptr) {
    *status =
        *function != nullptr ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  }
  return CUDA_SUCCESS;
}

}  // namespace fake_cuda
