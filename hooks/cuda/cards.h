// Each card as a whole, and what the driver takes on it for this process without handing out a
// block: contexts, streams, kernels and their local memory. That is measured, around the calls that
// cause it, so that what nobody has explained still shows as a remainder.
// Call these inside Guarded().
#pragma once

#include <cuda.h>

#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

#include "tracker/common/format/pressure.h"

namespace vramtrace::cuda {

// For snapshots. See session::Probes.
std::optional<format::Card> ReadCard(format::Device device);
std::vector<format::Device> DevicesWithContext();
uint64_t ContextBytes(format::Device device);

// A reading of the card's memory, taken before and after a driver call.
struct Reading {
  format::Device device = 0;
  int64_t outside_blocks = 0;
  bool is_by_process = false;
  std::vector<uint32_t> pids;
};

// Null if the card cannot be read, or if reading it has taken its share of the program's time.
std::optional<Reading> TakeReading(format::Device device);
// Attributes the change since `before` to the context.
void ChargeContext(const Reading& before);

namespace internal {
inline constinit std::atomic<uint32_t> contexts_made = 0;
}  // namespace internal

// True of most programs, whose launches then need not ask for the context. It needs no Guarded().
inline bool HasHadOneContext() {
  return internal::contexts_made.load(std::memory_order_relaxed) == 1;
}

// `before` is from before the call that made it, if the device was known then.
void NoteContextMade(format::Device device, const std::optional<Reading>& before);
void NoteContextGone(format::Device device);
bool HasContext(format::Device device);
void NoteKernelOn(format::Device device);

}  // namespace vramtrace::cuda
