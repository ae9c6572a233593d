// A finding for each site. A snapshot has no holders, so every verdict is `unknown`.
#pragma once

#include <vector>

#include "tracker/analysis/sites/imported.h"
#include "tracker/analysis/sites/sites.h"

namespace vramtrace::analysis {

// Keeps of each of `after` only what it has gained since `before`. Returns what the others lost.
uint64_t KeepGains(const std::vector<SiteGroup>& before, std::vector<SiteGroup>& after);

// Past `most`, the smaller groups make one finding. It also fills in what `device` says of them.
// Each `id` is as yet the text that it is to be hashed from.
std::vector<Finding> DescribeSites(const std::vector<SiteGroup>& groups, size_t most, Sites& sites,
                                   ImportedDevice& device);

}  // namespace vramtrace::analysis
