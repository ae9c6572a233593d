// The cards' sizes and identities, and what is in use on them. These variables set the scene:
//   FAKE_CARD_MIB        each card's size
//   FAKE_NEIGHBOUR_MIB   what process 1 has on each
#include <cstdlib>
#include <cstring>
#include <string>

#include "tests/support/fake_cuda/driver.h"

namespace fake_cuda {
namespace {

constexpr size_t kMiB = 1 << 20;
constexpr size_t kContextBytes = 100 * kMiB;
constexpr size_t kStreamBytes = 2 * kMiB;
constexpr size_t kKernelBytes = 6 * kMiB;

size_t MibIn(const char* variable, size_t otherwise) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::strtoull(text, nullptr, 10) * kMiB : otherwise;
}

// CUDA_VISIBLE_DEVICES is read as single digits and commas.
int CardOf(CUdevice device) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible == nullptr) return device;
  return static_cast<size_t>(device) * 2 < std::strlen(visible) ? visible[device * 2] - '0' : -1;
}

size_t OwnBytes(CUdevice device) {
  const Locked driver;
  size_t bytes =
      driver->devices.at(device).kernels.size() * kKernelBytes + driver->devices[device].unseen;
  for (const auto& [context, on] : driver->contexts) bytes += on == device ? kContextBytes : 0;
  for (const auto& [stream, on] : driver->streams) bytes += on == device ? kStreamBytes : 0;
  for (const auto& [handle, pool] : driver->pools)
    bytes += pool.device == device ? pool.reserved : 0;
  for (const auto& [address, allocation] : driver->allocations) {
    if (allocation.device == device && allocation.kind == Kind::kDevice &&
        allocation.pool == nullptr)
      bytes += (allocation.size + kGranularity - 1) / kGranularity * kGranularity;
  }
  return bytes;
}

}  // namespace

bool HasRoom(CUdevice device, size_t size) {
  const size_t total = MibIn("FAKE_CARD_MIB", kCardBytes);
  return size <= total && OwnBytes(device) + MibIn("FAKE_NEIGHBOUR_MIB", 0) + size <= total;
}

bool HasRoomForContext(CUdevice device) { return HasRoom(device, kContextBytes); }

extern "C" {

void cuFakeReadCard(int card, size_t* total, size_t* own, size_t* neighbour) {
  *total = MibIn("FAKE_CARD_MIB", kCardBytes);
  *neighbour = MibIn("FAKE_NEIGHBOUR_MIB", 0);
  *own = 0;
  for (CUdevice device = 0; device < kDeviceCount; ++device) {
    if (CardOf(device) == card) *own = OwnBytes(device);
  }
}

// Stands for the calls that take memory and that the shim does not watch.
void cuFakeTakeUnseen(CUdevice device, size_t bytes) {
  Locked()->devices.at(device).unseen += bytes;
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  CUdevice device = 0;
  if (const CUresult error = cuCtxGetDevice(&device)) return error;
  *total = MibIn("FAKE_CARD_MIB", kCardBytes);
  *free = *total - OwnBytes(device) - MibIn("FAKE_NEIGHBOUR_MIB", 0);
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t* total, CUdevice /*device*/) {
  *total = MibIn("FAKE_CARD_MIB", kCardBytes);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  std::strncpy(name, ("Stand-in " + std::to_string(CardOf(device))).c_str(), size);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  for (size_t i = 0; i < sizeof uuid->bytes; ++i) uuid->bytes[i] = static_cast<char>(0xa0 + i);
  uuid->bytes[15] = static_cast<char>(CardOf(device));
  return CUDA_SUCCESS;
}

// It succeeds only if the last parameter, which is passed on the stack, arrives as it was sent.
CUresult cuLaunchKernel(CUfunction kernel, unsigned, unsigned, unsigned, unsigned, unsigned,
                        unsigned, unsigned, CUstream, void**, void** extra) {
  CUdevice device = 0;
  if (const CUresult error = cuCtxGetDevice(&device)) return error;
  const Locked driver;
  std::set<CUfunction>& kernels = driver->devices[device].kernels;
  if (!kernels.contains(kernel) && !HasRoom(device, kKernelBytes)) return CUDA_ERROR_OUT_OF_MEMORY;
  kernels.insert(kernel);
  return SuccessIf(static_cast<void*>(extra) == kernel);
}

}  // extern "C"
}  // namespace fake_cuda
