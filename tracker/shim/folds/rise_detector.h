// Tells when live memory has risen from step to step, so that a holder graph should be taken while
// the holder is still there. The command decides whether it is a leak. Not thread-safe.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

namespace vramtrace::folds {

class RiseDetector {
 public:
  // Takes the level as a step begins, and returns whether a graph is due. It stays due until
  // MarkExplained is called.
  bool Add(uint64_t live_bytes, bool is_forward);
  void MarkExplained();

  // Whether `live_bytes` is well above the level of the last graph, or else of the first steps.
  bool IsAboveExplained(uint64_t live_bytes) const;

 private:
  // Batches vary in size, and a backward pass begins with its activations, so only the lowest of a
  // few levels says what stays.
  static constexpr size_t kWindow = 3;
  // Doubles with each graph, so that a run has few.
  static constexpr uint64_t kFirstGap = 8;

  uint64_t Floor() const;

  std::array<uint64_t, kWindow> levels_ = {};
  uint64_t steps_ = 0;
  uint64_t backward_passes_ = 0;
  std::optional<uint64_t> explained_;
  uint64_t next_due_ = 0;
  uint64_t gap_ = kFirstGap;
};

}  // namespace vramtrace::folds
