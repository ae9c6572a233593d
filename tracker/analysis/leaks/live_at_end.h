// Sums up the blocks of a process whose log has no end, by owner and by site.
#pragma once

#include "tracker/analysis/result/live_at_end.h"
#include "tracker/common/format/snapshot.h"

namespace vramtrace::analysis {

// `snapshot` is made from a log. It leaves `state` and `failure` to the caller.
LiveAtEnd SummarizeLive(const format::Snapshot& snapshot);

}  // namespace vramtrace::analysis
