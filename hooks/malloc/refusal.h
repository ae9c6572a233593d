// Lets the budget fail a CPU tensor inside LibTorch, which then raises its own error.
#pragma once

namespace vramtrace {

// The next posix_memalign on this thread clears it, and fails.
inline constinit thread_local bool refuse_next_aligned = false;

}  // namespace vramtrace
