// Microseconds since the process began recording. Not thread-safe.
#pragma once

#include <chrono>
#include <cstdint>

namespace vramtrace::record {

class Clock {
 public:
  [[gnu::noinline]] uint64_t Now() {
    cycles_ = __builtin_ia32_rdtsc();
    return time_ = (std::chrono::steady_clock::now() - start_) / std::chrono::microseconds(1);
  }

  // Up to some 30 microseconds behind, for a fraction of the cost. It never goes back.
  uint64_t Roughly() {
    constexpr uint64_t kFreshCycles = 1 << 16;
    return __builtin_ia32_rdtsc() - cycles_ < kFreshCycles ? time_ : Now();
  }

 private:
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  uint64_t cycles_ = 0;
  uint64_t time_ = 0;
};

}  // namespace vramtrace::record
