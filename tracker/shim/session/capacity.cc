#include "tracker/shim/session/capacity.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>
#include <utility>

#include "tracker/shim/recorder/recorder.h"
#include "tracker/shim/runtime/host_memory.h"
#include "tracker/shim/runtime/settings.h"
#include "tracker/shim/session/session.h"

namespace vramtrace::session {
namespace {

using format::Device;

// A second in all, which is longer than an allocation takes.
constexpr int kMostReservationWaits = 5000;
constexpr useconds_t kReservationWaitInMicroseconds = 200;

bool HasGpu() {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible != nullptr && (*visible == '\0' || *visible == '-')) return false;
  return stack::CurrentModules()->FindByPrefix("libc10_cuda") != nullptr &&
         (access("/dev/nvidiactl", F_OK) == 0 || access("/dev/dxg", F_OK) == 0);
}

struct BudgetState {
  Mutex mutex;
  std::map<Device, uint64_t> reserved ABSL_GUARDED_BY(mutex);
  std::atomic<int> has_gpu = -1;
};

constinit thread_local std::pair<Device, uint64_t> reservation;

bool HasBudget(Device device) {
  if (GetSettings().budget == 0 || device == format::kPinned) return false;
  if (device != format::kCpu) return true;
  BudgetState& budget = PerProcess<BudgetState>();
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

Capacity CapacityOfHost() {
  const HostMemory::Room room = HostMemory().Tightest();
  return {room.total, room.free};
}

}  // namespace

Capacity CapacityOf(Device device, std::span<const format::Card> cards) {
  Capacity real = device == format::kCpu ? CapacityOfHost() : Capacity();
  for (const format::Card& card : cards) {
    if (card.device == device) real = {card.total, card.free};
  }
  return UnderBudget(device, real);
}

std::vector<format::Pool> LivePools() {
  return probes.live_pools != nullptr ? probes.live_pools() : std::vector<format::Pool>();
}

DeviceReadings ReadDevices() {
  DeviceReadings readings{.pools = LivePools()};
  const std::vector<Device> used = recorder::Recorder::Get().Query(&recorder::BlockTable::Devices);
  std::set<Device> devices(used.begin(), used.end());
  if (probes.devices_with_context != nullptr) {
    for (const Device device : probes.devices_with_context()) devices.insert(device);
  }
  recorder::Surroundings& around = readings.surroundings;
  for (const Device device : devices) {
    if (device >= 0 && probes.read_card != nullptr) {
      if (const auto card = probes.read_card(device)) around.cards.push_back(*card);
    }
    const Capacity capacity = CapacityOf(device, around.cards);
    if (capacity.free < 0) continue;
    around.free[device] = capacity.free;
    // What the driver's pools keep for reuse is neither free nor in a block.
    for (const format::Pool& pool : readings.pools) {
      if (pool.device == device && capacity.limit == format::OomLimit::kDevice)
        around.free[device] += std::max<int64_t>(pool.reserved - pool.used, 0);
    }
  }
  return readings;
}

Capacity UnderBudget(Device device, Capacity real) {
  if (!HasBudget(device)) return real;
  const auto total = static_cast<int64_t>(GetSettings().budget);
  const auto left = static_cast<int64_t>(LeftOfBudget(device));
  if (real.free < 0 || left <= real.free) return {total, left, format::OomLimit::kBudget};
  return {std::min(total, real.total), real.free};
}

bool ReserveBudget(Device device, uint64_t bytes) {
  ReleaseReservation();
  if (!HasBudget(device)) return true;
  BudgetState& budget = PerProcess<BudgetState>();
  const MutexLock lock(budget.mutex);
  uint64_t& reserved = budget.reserved[device];
  // Another thread's reservation may be counted in its block already, or never be used. So a
  // refusal is sure only once that is released.
  for (int waits = 0;; ++waits) {
    const uint64_t left = LeftOfBudget(device);
    if (bytes <= left - std::min(left, reserved)) break;
    if (bytes > left || waits == kMostReservationWaits) return false;
    const MutexUnlock unlock(budget.mutex);
    usleep(kReservationWaitInMicroseconds);
  }
  reserved += bytes;
  reservation = {device, bytes};
  return true;
}

void ReleaseReservation() {
  if (reservation.second == 0) return;
  BudgetState& budget = PerProcess<BudgetState>();
  const MutexLock lock(budget.mutex);
  uint64_t& reserved = budget.reserved[reservation.first];
  reserved -= std::min(reserved, std::exchange(reservation.second, 0));
}

}  // namespace vramtrace::session
