// Each device's totals, and what emptying the cache and collecting garbage would return.
#pragma once

#include <vector>

#include "tracker/analysis/leaks.h"

namespace vramtrace::analysis {

std::vector<DeviceResult> SumDevices(const Scene& scene);

// The free bytes of segments that are mostly empty and that only this leak's blocks keep.
uint64_t PinnedBytes(const format::Snapshot& snapshot, const Leak& leak);

}  // namespace vramtrace::analysis
