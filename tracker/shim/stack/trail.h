// Hashes the native stack, mostly without walking it. A training loop allocates from the same
// stacks in the same order, so the next one is guessed, and checked by a digest of every word
// that a walk would read. Those reads do not wait for one another, as a walk's do.
#pragma once

#include <cstdint>

#include "tracker/shim/stack/unwind.h"

namespace vramtrace::stack {

// Folds `word` into `hash`. Stacks are told apart by a 64-bit hash alone.
inline uint64_t Mix(uint64_t hash, uint64_t word) {
  const __uint128_t product = __uint128_t{hash ^ word} * 0x9e3779b97f4a7c15;
  return static_cast<uint64_t>(product) + static_cast<uint64_t>(product >> 64) + word;
}

// The hash of the return addresses that Unwind would give.
uint64_t HashNativeStack(Start start);

// Call after a module is unloaded.
void ForgetTrails();

}  // namespace vramtrace::stack
