// Tells sites apart within one moment, and matches them between two. Sites in files of one name,
// such as models/a/net.py:20 and models/b/net.py:20, have one key, and differ only by their paths.
#pragma once

#include <string_view>
#include <vector>

#include "tracker/analysis/sites/sites.h"

namespace vramtrace::analysis {

// For each group, the shortest end of its path that tells it apart, or "" if its key does.
std::vector<std::string_view> DistinctPaths(const std::vector<SiteGroup>& groups);

// Keeps of each of `after` only what it has gained since `before`. Returns what the others lost.
uint64_t KeepGains(const std::vector<SiteGroup>& before, std::vector<SiteGroup>& after);

}  // namespace vramtrace::analysis
