// A bounded history of each device's bytes. The older a stretch is, the coarser, but no peak is
// lost.
#pragma once

#include <vector>

#include "tracker/common/format/timeline.h"

namespace vramtrace::recorder {

class Timeline {
 public:
  static constexpr size_t kMostSamples = 512;

  void Add(format::Sample sample);
  const std::vector<format::Sample>& samples() const { return samples_; }

 private:
  std::vector<format::Sample> samples_;
};

}  // namespace vramtrace::recorder
