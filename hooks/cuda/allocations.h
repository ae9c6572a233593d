// The blocks that belong to a context, and go with it.
#pragma once

#include <cstdint>

#include "tracker/common/format/records.h"

namespace vramtrace::cuda {

// Records a block that has just been made in the current context. Call it inside Guarded().
void AddToContext(uintptr_t address, uint64_t size, format::BlockKind kind);

// Whether exit() has begun, after which the runtime may let go of its contexts.
bool IsExiting();

}  // namespace vramtrace::cuda
