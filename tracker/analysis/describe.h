// Turns a leak into a finding: what it is made of, where it came from, and what to do.
#pragma once

#include "tracker/analysis/leaks.h"
#include "tracker/analysis/ownership.h"

namespace vramtrace::analysis {

// `in_depth` adds what takes a pass over the whole snapshot.
Finding Describe(Scene& scene, Owners& owners, const Leak& leak, std::optional<int64_t> growth,
                 bool in_depth);

}  // namespace vramtrace::analysis
