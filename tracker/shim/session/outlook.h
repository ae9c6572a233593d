// Warns, while the program still runs, of what the folds so far foretell.
#pragma once

#include <span>

#include "tracker/common/format/records.h"

namespace vramtrace::session {

// Each warning is given once for each device. Call it inside Guarded(), as a fold has ended.
void WarnOfOutlook(std::span<const format::Fold> folds);

}  // namespace vramtrace::session
