// Finds the holder graphs on either side of a fold that was left without one.
#pragma once

#include <string>

#include "tracker/analysis/leaks/nearby_graphs.h"
#include "tracker/read/run/loader.h"

namespace vramtrace::analysis {

// Empty unless `snapshot`, which is at `path`, had its graph left out to save time.
NearbyGraphs FindNearbyGraphs(run::Loader& loader, const std::string& path,
                              const format::Snapshot& snapshot);

}  // namespace vramtrace::analysis
