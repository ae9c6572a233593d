#include "tracker/shim/session/room.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <utility>

#include "tracker/shim/recorder/recorder.h"
#include "tracker/shim/runtime/host_memory.h"
#include "tracker/shim/runtime/settings.h"
#include "tracker/shim/session/session.h"

namespace vramtrace::session {
namespace {

using format::Device;

bool HasGpu() {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible != nullptr && (*visible == '\0' || *visible == '-')) return false;
  return stack::CurrentModules()->FindByPrefix("libc10_cuda") != nullptr &&
         (access("/dev/nvidiactl", F_OK) == 0 || access("/dev/dxg", F_OK) == 0);
}

struct Budget {
  Mutex mutex;
  std::map<Device, uint64_t> set_aside ABSL_GUARDED_BY(mutex);
  std::atomic<int> has_gpu = -1;
};

constinit thread_local std::pair<Device, uint64_t> admitted;

bool HasBudget(Device device) {
  if (GetSettings().budget == 0 || device == format::kPinned) return false;
  if (device != format::kCpu) return true;
  Budget& budget = PerProcess<Budget>();
  if (budget.has_gpu < 0) budget.has_gpu = HasGpu() ? 1 : 0;
  return budget.has_gpu == 0;
}

// A card of that size would have to hold the context too.
uint64_t LeftOfBudget(Device device) {
  const uint64_t used =
      recorder::Recorder::Get().Query(&recorder::BlockTable::FootprintOn, device) +
      (probes.context_bytes != nullptr ? probes.context_bytes(device) : 0);
  return GetSettings().budget - std::min(used, GetSettings().budget);
}

Room RoomOnHost() {
  const HostMemory::Room room = HostMemory().Tightest();
  return {room.total, room.free};
}

}  // namespace

Room RoomOn(Device device, std::span<const format::Card> cards) {
  Room real = device == format::kCpu ? RoomOnHost() : Room();
  for (const format::Card& card : cards) {
    if (card.device == device) real = {card.total, card.free};
  }
  return UnderBudget(device, real);
}

Room UnderBudget(Device device, Room real) {
  if (!HasBudget(device)) return real;
  const auto total = static_cast<int64_t>(GetSettings().budget);
  const auto left = static_cast<int64_t>(LeftOfBudget(device));
  if (real.free < 0 || left <= real.free) return {total, left, format::OomLimit::kBudget};
  return {std::min(total, real.total), real.free};
}

bool Admit(Device device, uint64_t bytes) {
  Settle();
  if (!HasBudget(device)) return true;
  Budget& budget = PerProcess<Budget>();
  const MutexLock lock(budget.mutex);
  uint64_t& set_aside = budget.set_aside[device];
  // What another thread has set aside may be counted in its block already, or never be used. Only
  // once that has settled is a refusal sure.
  constexpr int kMostWaits = 5000;
  for (int waits = 0;; ++waits) {
    const uint64_t left = LeftOfBudget(device);
    if (bytes <= left - std::min(left, set_aside)) break;
    if (bytes > left || waits == kMostWaits) return false;
    const MutexUnlock unlock(budget.mutex);
    usleep(200);
  }
  set_aside += bytes;
  admitted = {device, bytes};
  return true;
}

void Settle() {
  if (admitted.second == 0) return;
  Budget& budget = PerProcess<Budget>();
  const MutexLock lock(budget.mutex);
  uint64_t& set_aside = budget.set_aside[admitted.first];
  set_aside -= std::min(set_aside, std::exchange(admitted.second, 0));
}

}  // namespace vramtrace::session
