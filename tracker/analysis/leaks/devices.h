// Each device's totals, and what emptying the cache and collecting garbage would return.
#pragma once

#include <span>
#include <vector>

#include "tracker/analysis/leaks/suspects.h"

namespace vramtrace::analysis {

std::vector<DeviceResult> SumDevices(HeapModel& heap, std::span<const format::Fold> folds);

// How much more empty_cache() would return once the leak is cut, or 0 if that is not known.
uint64_t ReturnedByCut(const HeapModel& heap, const Suspect& suspect);

}  // namespace vramtrace::analysis
