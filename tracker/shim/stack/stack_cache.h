// Hashes the native stack, mostly without walking it. A training loop allocates from the same
// stacks in the same order, so the next one is guessed, and checked by a digest of every word
// that a walk would read. Those reads do not wait for one another, as a walk's do.
#pragma once

#include <cstdint>

#include "tracker/shim/stack/unwind.h"

namespace vramtrace::stack {

// The hash of the return addresses that Unwind would give.
uint64_t HashNativeStack(WalkStart start);

// Call after a module is unloaded.
void ForgetCachedStacks();

}  // namespace vramtrace::stack
