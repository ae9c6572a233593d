#include "tracker/shim/recorder/timeline.h"

#include <algorithm>
#include <utility>

namespace vramtrace::recorder {

void Timeline::Add(format::Sample sample) {
  samples_.push_back(std::move(sample));
  if (samples_.size() <= kMostSamples) return;
  // Drops the sample whose removal leaves the shortest gap relative to its age.
  const auto cost = [&](size_t i) {
    const uint64_t stretch = samples_[i + 1].time - (i > 0 ? samples_[i - 1].time : 0);
    const uint64_t age = samples_.back().time - samples_[i].time + samples_.back().time / 16 + 1;
    return static_cast<double>(stretch) / static_cast<double>(age);
  };
  size_t cheapest = 0;
  for (size_t i = 1; i + 1 < samples_.size(); ++i) {
    if (cost(i) < cost(cheapest)) cheapest = i;
  }
  // Devices are only ever appended, so they have the same places in both.
  const std::vector<format::Usage>& gone = samples_[cheapest].usage;
  std::vector<format::Usage>& next = samples_[cheapest + 1].usage;
  for (size_t i = 0; i < gone.size(); ++i) next[i].peak = std::max(next[i].peak, gone[i].peak);
  samples_.erase(samples_.begin() + static_cast<int64_t>(cheapest));
}

}  // namespace vramtrace::recorder
