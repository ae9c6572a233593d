// Why the allocations in one of PyTorch's snapshots failed, as far as sites alone can tell.
#pragma once

#include <vector>

#include "tracker/analysis/sites/sites.h"

namespace vramtrace::analysis {

// The last few failures, in order.
std::vector<OomResult> ExplainTorchOoms(Sites& sites);

}  // namespace vramtrace::analysis
