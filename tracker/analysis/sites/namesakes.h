// Sites with one key, in files of one name: models/a/net.py:20 and models/b/net.py:20.
#pragma once

#include <string_view>
#include <vector>

#include "tracker/analysis/sites/sites.h"

namespace vramtrace::analysis {

// For each group, the shortest end of its path that no namesake has, or "" if it has no namesake.
std::vector<std::string_view> DistinctPaths(const std::vector<SiteGroup>& groups);

// For each of `after`, the same site in `before`, or null. The program may have been in another
// folder then, so of several namesakes it is the one whose path ends most alike.
std::vector<const SiteGroup*> Counterparts(const std::vector<SiteGroup>& before,
                                           const std::vector<SiteGroup>& after);

}  // namespace vramtrace::analysis
