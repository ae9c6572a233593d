// Turns a leak into a finding: what it is made of, where it came from, and what to do.
#pragma once

#include "tracker/analysis/leaks.h"
#include "tracker/analysis/ownership.h"

namespace vramtrace::analysis {

Finding Describe(Scene& scene, Owners& owners, const Leak& leak, std::optional<int64_t> growth);

}  // namespace vramtrace::analysis
