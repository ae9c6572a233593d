#include <pthread.h>

#include <memory>

#include "tests/support/fake_cuda/driver.h"

namespace fake_cuda {
namespace {

thread_local CUcontext current = nullptr;

// Never destroyed, because programs call the driver as they exit.
Driver& TheDriver() {
  static Driver& driver = *new Driver;
  return driver;
}

bool IsDevice(CUdevice device) { return device >= 0 && device < kDeviceCount; }

void FreeAllOf(CUcontext context) {
  if (context == nullptr) return;
  const Locked driver;
  std::erase_if(driver->allocations, [&](auto& entry) { return entry.second.context == context; });
}

// Unlike the real driver, it goes on working in a fork's child.
[[gnu::constructor]] void HoldAcrossFork() {
  pthread_atfork([] { TheDriver().mutex.lock(); }, [] { TheDriver().mutex.unlock(); },
                 [] { std::construct_at(&TheDriver().mutex); });
}

}  // namespace

Locked::Locked() : driver_(TheDriver()), lock_(driver_.mutex) {}

extern "C" {

CUresult cuInit(unsigned flags) { return SuccessIf(flags == 0); }

CUresult cuDeviceGetCount(int* count) {
  *count = kDeviceCount;
  return CUDA_SUCCESS;
}

#if CUDA_VERSION >= 13000
CUresult cuCtxCreate(CUcontext* context, CUctxCreateParams* /*parameters*/, unsigned /*flags*/,
                     CUdevice device) {
#else
CUresult cuCtxCreate(CUcontext* context, unsigned /*flags*/, CUdevice device) {
#endif
  if (!IsDevice(device)) return CUDA_ERROR_INVALID_DEVICE;
  const Locked driver;
  current = *context = driver->New<CUcontext>();
  driver->contexts[current] = device;
  return CUDA_SUCCESS;
}

CUresult cuCtxDestroy(CUcontext context) {
  const Locked driver;
  if (driver->contexts.erase(context) == 0) return CUDA_ERROR_INVALID_CONTEXT;
  FreeAllOf(context);
  if (current == context) current = nullptr;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  current = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = current;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  const Locked driver;
  if (!driver->contexts.contains(current)) return CUDA_ERROR_INVALID_CONTEXT;
  *device = driver->contexts[current];
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() { return CUDA_SUCCESS; }

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  if (!IsDevice(device)) return CUDA_ERROR_INVALID_DEVICE;
  const Locked driver;
  Device& state = driver->devices[device];
  if (state.retains == 0 && !HasRoomForContext(device)) return CUDA_ERROR_OUT_OF_MEMORY;
  if (state.primary == nullptr) state.primary = driver->New<CUcontext>();
  driver->contexts[state.primary] = device;
  ++state.retains;
  *context = state.primary;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  const Locked driver;
  if (!IsDevice(device) || driver->devices[device].retains == 0) return CUDA_ERROR_INVALID_CONTEXT;
  return --driver->devices[device].retains == 0 ? cuDevicePrimaryCtxReset(device) : CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  if (!IsDevice(device)) return CUDA_ERROR_INVALID_DEVICE;
  const Locked driver;
  FreeAllOf(driver->devices[device].primary);
  driver->contexts.erase(driver->devices[device].primary);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* is_active) {
  if (!IsDevice(device)) return CUDA_ERROR_INVALID_DEVICE;
  const Locked driver;
  *flags = 0;
  *is_active = static_cast<int>(driver->contexts.count(driver->devices[device].primary));
  return CUDA_SUCCESS;
}

}  // extern "C"
}  // namespace fake_cuda
