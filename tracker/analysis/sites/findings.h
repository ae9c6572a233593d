// A finding for each site. A snapshot has no holders, so every verdict is `unknown`.
#pragma once

#include <vector>

#include "tracker/analysis/sites/imported.h"
#include "tracker/analysis/sites/sites.h"

namespace vramtrace::analysis {

// Past `most`, the smaller groups make one finding. It also fills in what `device` says of them.
// Each `id` is still the text that the caller hashes it from. `has_stacks` is of the whole file.
std::vector<Finding> DescribeSites(const std::vector<SiteGroup>& groups, size_t most,
                                   bool has_stacks, Sites& sites, ImportedDevice& device);

}  // namespace vramtrace::analysis
