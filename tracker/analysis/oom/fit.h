// The arithmetic of a failed allocation: would it have fitted without each of the possible causes?
// It plays out the caching allocator, since freeing a block helps only if that frees a segment or
// opens a large enough gap.
#pragma once

#include <functional>
#include <span>

#include "tracker/analysis/result/pressure.h"

namespace vramtrace::analysis {

// What removing would free this block or segment, or kWorkingSet if nothing would.
using CauseOfBlock = std::function<Cause(const format::Block&)>;

// Fills in the arithmetic, the cause and its confidence, from `result.record`. `blocks` are those
// that were alive then.
void FindOomCause(std::span<const format::Block> blocks, std::span<const format::Pool> pools,
                  const CauseOfBlock& cause_of, OomResult& result);

}  // namespace vramtrace::analysis
