// The driver's pools behind stream-ordered allocations.
#pragma once

#include <vector>

#include "tracker/common/format/records.h"

namespace vramtrace::cuda {

std::vector<format::Pool> LiveStreamPools();  // Call it inside Guarded().
void TrimStreamPools();  // Gives their unused memory back. Call it outside Guarded().

}  // namespace vramtrace::cuda
