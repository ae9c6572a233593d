// Snapshots that may speak for one whose holder graph was left out.
#pragma once

#include <optional>

#include "tracker/analysis/result/note.h"
#include "tracker/common/format/snapshot.h"

namespace vramtrace::analysis {

// The nearest of the same process that have graphs.
struct NearbyGraphs {
  std::optional<format::Snapshot> earlier;
  std::optional<format::Snapshot> later;
  std::optional<note::NearbyGraphFiles> files;  // If any were looked for.
};

}  // namespace vramtrace::analysis
