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

// The session's probes.
std::optional<format::Card> ReadCard(format::Device device);
std::vector<format::Device> DevicesWithContext();
uint64_t ContextBytes(format::Device device);

struct Gauge {
  format::Device device = 0;
  int64_t outside_blocks = 0;
  bool is_by_process = false;
  std::vector<uint32_t> pids;
};

// Null if the card cannot be read, or if reading it has taken its share of the program's time.
std::optional<Gauge> ReadGauge(format::Device device);
// Puts the change since `before` down to the context.
void ChargeContext(const Gauge& before);

namespace internal {
inline constinit std::atomic<uint32_t> contexts_made = 0;
}  // namespace internal

// As most programs have. A launch then need not ask which is current. It needs no Guarded().
inline bool HasHadOneContext() {
  return internal::contexts_made.load(std::memory_order_relaxed) == 1;
}

// `before` is from before the call that made it, if the device was known then.
void NoteContextMade(format::Device device, const std::optional<Gauge>& before);
void NoteContextGone(format::Device device);
bool HasContext(format::Device device);
void NoteKernelOn(format::Device device);

}  // namespace vramtrace::cuda
