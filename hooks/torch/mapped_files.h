// Tensors that are mapped from files. Each mapping is one CPU block, whatever is sliced from it.
#pragma once

#include <cstdint>

namespace vramtrace::torch {

// Call when LibTorch tells its profiler of CPU memory, with a negative size for a free.
void NoteIfFileMapping(uintptr_t address, int64_t size);

}  // namespace vramtrace::torch
