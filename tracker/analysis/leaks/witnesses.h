// Snapshots that may speak for one whose holder graph was left out.
#pragma once

#include <optional>

#include "tracker/common/format/snapshot.h"

namespace vramtrace::analysis {

// The nearest of the same process that have graphs.
struct Witnesses {
  std::optional<format::Snapshot> earlier;
  std::optional<format::Snapshot> later;
};

}  // namespace vramtrace::analysis
