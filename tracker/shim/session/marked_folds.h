// The snapshots of marked folds, of which there may be very many. Call these inside Guarded().
#pragma once

#include <cstdint>

#include "tracker/common/format/records.h"

namespace vramtrace::session {

// Ends the fold, with a holder graph if one is due. At exit, one always is.
void EndMarkedFold(uint32_t fold, bool is_at_exit);

// If that fold, or else the last to end, was left with no graph, takes one now. The occasion is
// kExit, or kRequest for an analysis.
void TakeLateGraph(format::Occasion occasion, uint32_t fold = 0);

}  // namespace vramtrace::session
