// Warns on standard error, while the program runs, of growth and of folds that overlap. No holders
// are known yet, so these may say less than the report, and must never say more.
#pragma once

#include <cstdint>

namespace vramtrace::session {

// Call these inside Guarded(), as a fold has ended. Each warning is given once for each device.
void WarnAfterMarkedFold(uint32_t fold);
void WarnAfterFoundFold();

}  // namespace vramtrace::session
