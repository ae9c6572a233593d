// For a thread that calls SafeRead hundreds of times a second.
#pragma once

namespace vramtrace {

// Where this thread must read through /proc, it keeps one descriptor, with a high number. Opening
// the lowest free one so often would collide with the program's own dup2.
void KeepReadingFile();

}  // namespace vramtrace
