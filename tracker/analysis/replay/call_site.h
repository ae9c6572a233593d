// What a stack says of the allocations that it makes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tracker/analysis/result/peak.h"

namespace vramtrace::analysis {

struct CallSite {
  uint64_t key = 0;  // The same in every run of the program.
  SourceFrame line;
  std::string model;
  std::string layer;
  Phase phase = Phase::kOther;
  bool builds_model = false;
  bool makes_state = false;   // An optimizer's, and not a temporary of its step.
  bool is_workspace = false;  // cuDNN's. If that does not fit, it chooses an algorithm with less.
  bool is_kept_by_library = false;  // As cuBLAS's workspace is.
  bool is_autocast = false;
  bool stays_float32 = false;  // Under autocast, as losses and softmax do.
  bool can_be_fused = false;   // Adam's temporaries, which are as large as the weights.
  bool is_in_transformers = false;
};

// `model` and `layer` are those that the stack was recorded with.
CallSite DescribeCall(const std::vector<SourceFrame>& frames, const std::string& model,
                      const std::string& layer);

}  // namespace vramtrace::analysis
