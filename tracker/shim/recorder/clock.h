// Microseconds since the process began recording. It never goes back. Not thread-safe.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "tracker/shim/arch/cpu.h"

namespace vramtrace::recorder {

class Clock {
 public:
  static constexpr uint64_t kAlwaysTimedBytes = 1 << 20;
  static constexpr uint32_t kMostUntimed = 7;

  [[gnu::noinline]] uint64_t Now() {
    cycles_ = arch::Cycles();
    return time_ = (std::chrono::steady_clock::now() - start_) / std::chrono::microseconds(1);
  }

  // For a block's allocation or free: up to some 30 microseconds behind. Even the processor's
  // counter is slow beside the rest of an event, so in a long burst a few small blocks in a row
  // share one reading.
  uint64_t OfBlock(uint64_t bytes) {
    if (untimed_ != 0 && bytes < kAlwaysTimedBytes) {
      --untimed_;
      return time_;
    }
    // A reading is reused for kFreshCycles. Readings within kBurstCycles of each other are a burst,
    // and each kReadingsPerStep of them let one more block go untimed.
    constexpr uint64_t kFreshCycles = 1 << 16;
    constexpr uint64_t kBurstCycles = 1 << 19;
    constexpr uint32_t kReadingsPerStep = 16;
    const uint64_t age = arch::Cycles() - cycles_;
    burst_ = age < kBurstCycles ? std::min(burst_ + 1, kMostUntimed * kReadingsPerStep) : 0;
    untimed_ = burst_ / kReadingsPerStep;
    return age < kFreshCycles ? time_ : Now();
  }

 private:
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  uint64_t cycles_ = 0;
  uint64_t time_ = 0;
  uint32_t burst_ = 0;  // How many readings in a row have been close together.
  uint32_t untimed_ = 0;
};

}  // namespace vramtrace::recorder
