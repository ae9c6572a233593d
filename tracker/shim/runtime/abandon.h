// A signal handler may call exit() or longjmp() while its thread holds a lock of ours. Whoever
// waits for a Mutex therefore gives up in the end, by throwing, and Guarded() stops the tracking.
#pragma once

namespace vramtrace {

// Makes them give up at once, from now on.
void AbandonLocks();

}  // namespace vramtrace
