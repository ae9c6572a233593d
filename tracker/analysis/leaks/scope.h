// Which blocks an analysis is about, when it is not about all the folds.
#pragma once

#include <cstdint>
#include <vector>

namespace vramtrace::analysis {

// The blocks whose ids are in [first, end).
struct BlockRange {
  uint64_t first = 0;
  uint64_t end = 0;
};

using Scope = std::vector<BlockRange>;

}  // namespace vramtrace::analysis
