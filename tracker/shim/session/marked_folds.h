// The snapshots of marked folds, of which there may be very many. Call these inside Guarded().
#pragma once

#include <cstdint>
#include <string>

namespace vramtrace::session {

// Ends the fold, with a holder graph if one is due. At exit, one always is.
void TakeEndOfFold(uint32_t fold, bool is_at_exit);

// If that fold, or else the last to end, was left with no graph, takes one now under this name.
void TakeLateGraph(const std::string& name, uint32_t fold = 0);

}  // namespace vramtrace::session
