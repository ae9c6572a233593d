// How much memory each device has left, and the --budget that may stand in for its size.
// Call these inside Guarded().
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tracker/common/format/pressure.h"
#include "tracker/shim/recorder/fold_recorder.h"

namespace vramtrace::session {

struct Capacity {
  int64_t total = -1;  // -1 if it is not known.
  int64_t free = -1;
  format::OomLimit limit = format::OomLimit::kDevice;
};

// `cards` are readings that have just been taken.
Capacity CapacityOf(format::Device device, std::span<const format::Card> cards);

// What a snapshot records of the devices, beside the blocks.
struct DeviceReadings {
  recorder::Surroundings surroundings;
  std::vector<format::Pool> pools;
};

// Asks NVML and /proc, which can take milliseconds.
DeviceReadings ReadDevices();
std::vector<format::Pool> LivePools();

// `real`, as it would be on a device of the budget's size.
Capacity UnderBudget(format::Device device, Capacity real);

// Whether the budget has room for `bytes`. If so they stay reserved until this thread calls
// ReleaseReservation(), by when the block is recorded, so that two threads cannot both take the
// last of it.
bool ReserveBudget(format::Device device, uint64_t bytes);
void ReleaseReservation();

}  // namespace vramtrace::session
