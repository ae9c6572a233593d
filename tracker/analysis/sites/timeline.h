// How each device's memory went over a snapshot's trace, and why its allocations failed.
#pragma once

#include <vector>

#include "tracker/analysis/sites/imported.h"
#include "tracker/analysis/sites/sites.h"

namespace vramtrace::torch_snapshot {

// The device's lives after so many of the history's steps, oldest first.
std::vector<const Life*> LiveAfter(const History& history, size_t steps, format::Device device);

analysis::ImportedTimeline TimelineOf(const History& history, const Device& device, Sites& sites);

// The last few failures, in order.
std::vector<analysis::OomResult> ExplainOoms(const History& history, Sites& sites);

}  // namespace vramtrace::torch_snapshot
