#pragma once

#include <cstdint>

namespace vramtrace::session {

// The bytes that the process has from the driver and as CPU tensors. Call it outside Guarded().
uint64_t Footprint();

}  // namespace vramtrace::session
