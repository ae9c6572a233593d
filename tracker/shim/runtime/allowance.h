// Bounds the share of the program's time that some optional work may take.
#pragma once

#include <atomic>
#include <chrono>

namespace vramtrace {

class Allowance {
 public:
  using Clock = std::chrono::steady_clock;

  // Whether the work so far has taken less than `free` plus the elapsed time divided by `share`.
  bool IsWithin(Clock::duration free, int share) const {
    return Clock::duration(spent_.load()) < free + (Clock::now() - start_) / share;
  }

  // `elsewhere` is what the work goes on to take in another process.
  void ChargeSince(Clock::time_point begin, Clock::duration elsewhere = {}) {
    spent_ += (Clock::now() - begin + elsewhere).count();
  }

 private:
  const Clock::time_point start_ = Clock::now();
  std::atomic<Clock::rep> spent_ = 0;
};

}  // namespace vramtrace
