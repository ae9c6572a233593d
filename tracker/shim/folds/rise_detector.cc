#include "tracker/shim/folds/rise_detector.h"

#include <algorithm>

namespace vramtrace::folds {
namespace {

// Half of what a report calls a leak, so that the graph comes in time.
constexpr uint64_t kLeastRise = 512 << 10;
// The first steps make gradients, the optimizer's state and the libraries' workspaces.
constexpr uint64_t kWarmUpSteps = 2;

}  // namespace

bool RiseDetector::Add(uint64_t live_bytes, bool is_forward) {
  if (!is_forward && ++backward_passes_ <= kWarmUpSteps) {
    steps_ = next_due_ = 0;
    explained_.reset();
  }
  levels_[steps_++ % kWindow] = live_bytes;
  if (steps_ < kWindow) return false;
  if (!explained_) explained_ = is_forward ? live_bytes : Floor();
  return steps_ >= next_due_ && IsAboveExplained(Floor());
}

void RiseDetector::MarkExplained() {
  explained_ = Floor();
  next_due_ = steps_ + gap_;
  gap_ *= 2;
}

bool RiseDetector::IsAboveExplained(uint64_t live_bytes) const {
  return explained_ && live_bytes >= *explained_ + kLeastRise;
}

uint64_t RiseDetector::Floor() const { return std::ranges::min(levels_); }

}  // namespace vramtrace::folds
