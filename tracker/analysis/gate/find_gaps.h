// What a gate could not see. Finding no leak there is no reason to pass.
#pragma once

#include "tracker/analysis/gate/gate.h"

namespace vramtrace::gate {

// Sets `gaps` and `is_misused`, and notes what the gate's rules leave out.
void AddGaps(const analysis::Result& result, Judgement& judgement);

}  // namespace vramtrace::gate
