// The driver's calls that take memory and hand out no block.
#include <array>
#include <atomic>

#include "hooks/cuda/cards.h"
#include "hooks/cuda/driver.h"
#include "hooks/cuda/handlers.h"
#include "hooks/cuda/nvml.h"
#include "hooks/cuda/refusals.h"
#include "tracker/shim/runtime/address.h"
#include "tracker/shim/runtime/guard.h"
#include "tracker/shim/runtime/hash.h"
#include "tracker/shim/timing/signs.h"

namespace vramtrace::cuda {
namespace {

constexpr int kSlotBits = 15;
constinit std::array<std::atomic<uint64_t>, 1 << kSlotBits> seen = {};
// A cache in front of `seen`. The kernels of a training step fit in this one page.
constinit std::array<std::atomic<uint64_t>, 512> recently_seen = {};

// A kernel costs memory only when it is first used in a context. One that finds no room in the
// table is never measured, which is better than measuring it each time.
bool IsFirstUse(uint64_t kernel) {
  const uint64_t context = HasHadOneContext() ? 0 : AddressOf(CurrentContext());
  const uint64_t key = (kernel ^ context << 17) * kHashMultiplier | 1;
  std::atomic<uint64_t>& recent = recently_seen[(key >> 32) % recently_seen.size()];
  if (recent.load(std::memory_order_relaxed) == key) [[likely]]
    return false;
  recent.store(key, std::memory_order_relaxed);
  for (size_t way = 0; way < 4; ++way) {
    std::atomic<uint64_t>& slot = seen[(key >> (64 - kSlotBits)) ^ way];
    uint64_t found = slot.load(std::memory_order_relaxed);
    if (found == 0 && slot.compare_exchange_strong(found, key)) return true;
    if (found == key) return false;
  }
  return false;
}

CUresult Unmeasured(const Call& call) {
  const CUresult result = call();
  if (result == CUDA_ERROR_OUT_OF_MEMORY) [[unlikely]]
    Guarded([] { NoteRefusal(CurrentDevice(), 0); });
  return result;
}

}  // namespace

// The runtime has just loaded the driver, so loading NVML here adds no new order of locks.
CUresult Init(const Call& call) {
  const CUresult result = call();
  if (result == CUDA_SUCCESS) Guarded(nvml::Load);
  return result;
}

CUresult Measured(const Call& call) {
  std::optional<Reading> before;
  Guarded([&] {
    if (CurrentContext() != nullptr) before = TakeReading(CurrentDevice());
  });
  const CUresult result = Unmeasured(call);
  if (before) Guarded([&] { ChargeContext(*before); });
  return result;
}

CUresult LoadKernel(const Call& call, Word /*result*/, Word kernel) {
  return IsFirstUse(~kernel) ? Measured(call) : Unmeasured(call);
}

CUresult Launch(const Call& call, Word kernel) {
  if (!IsFirstUse(kernel)) [[likely]]
    return Unmeasured(call);
  const CUresult result = Measured(call);
  if (result == CUDA_SUCCESS) Guarded([] { NoteKernelOn(CurrentDevice()); });
  return result;
}

CUresult LaunchWithConfig(const Call& call, Word /*config*/, Word kernel) {
  return Launch(call, kernel);
}

// Each version has the device in another place, but all make the new context current.
CUresult CreateContext(const Call& call) {
  Guarded([] { timing::Note(timing::Sign::kContext); });
  const CUresult result = Unmeasured(call);
  if (result == CUDA_SUCCESS) Guarded([] { NoteContextMade(CurrentDevice(), std::nullopt); });
  return result;
}

}  // namespace vramtrace::cuda
