// LibTorch's allocations that fail. Its allocators give up under their locks, so the failure is
// only noted there, and recorded as the exception is built: after the lock, before the unwinding.
#pragma once

#include <cstddef>

namespace vramtrace::torch {

// The size that this thread is asking the CPU allocator for, or 0.
inline constinit thread_local size_t cpu_request = 0;

}  // namespace vramtrace::torch
