// The process's other threads, as the kernel shows them. None is stopped or signalled.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <vector>

namespace vramtrace::snapshot {

std::vector<pid_t> ListThreads();

// The address that the thread's local data is found from, or 0.
uintptr_t ThreadPointer(pid_t thread);

// Whether the thread is inside Guarded() just now.
bool IsInTracker(pid_t thread);

}  // namespace vramtrace::snapshot
