// How much more a device can take, and the budget that may stand in for its size.
// Call these inside Guarded().
#pragma once

#include <cstdint>
#include <span>

#include "tracker/common/format/pressure.h"

namespace vramtrace::session {

struct Room {
  int64_t total = -1;  // -1 if it is not known.
  int64_t free = -1;
  format::OomLimit limit = format::OomLimit::kDevice;
};

// `cards` are readings that have just been taken.
Room RoomOn(format::Device device, std::span<const format::Card> cards);

// `real`, as it would be on a device of the budget's size.
Room UnderBudget(format::Device device, Room real);

// Whether the budget has room for `bytes`. If so they stay set aside until this thread calls
// Settle(), by when the block is recorded, so that two threads cannot both take the last of it.
bool Admit(format::Device device, uint64_t bytes);
void Settle();

}  // namespace vramtrace::session
