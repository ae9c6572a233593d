// The malloc hooks in a program that was already running when the shim was loaded.
#pragma once

#include <vector>

#include "hooks/loader/attach.h"

namespace vramtrace::heap {

// Makes the hooks ready, and returns the functions to patch in. They pass every call on to glibc,
// so a chunk may be freed with or without them. Returns none if the program uses another allocator.
std::vector<loader::Redirect> JoinHeap();

}  // namespace vramtrace::heap
