// How each device's memory went over a snapshot's trace, and why its allocations failed.
#pragma once

#include <vector>

#include "tracker/analysis/sites/imported.h"
#include "tracker/analysis/sites/sites.h"

namespace vramtrace::analysis {

// The device's lives after so many of the history's steps, oldest first.
std::vector<const torch_snapshot::Life*> LiveAfter(const torch_snapshot::History& history,
                                                   size_t steps, format::Device device);

ImportedTimeline TimelineOf(const torch_snapshot::History& history,
                            const torch_snapshot::Device& device, Sites& sites);

// The last few failures, in order.
std::vector<OomResult> ExplainOoms(const torch_snapshot::History& history, Sites& sites);

}  // namespace vramtrace::analysis
