// Walks the calling thread's native stack in a few nanoseconds a frame. It takes no lock, and
// reads nothing outside that stack.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace vramtrace::stack {

// Fills `out` with return addresses, innermost first, and returns how many.
size_t Unwind(std::span<uintptr_t> out);

// Call after a module is unloaded: another may come to its addresses.
void ForgetFrameRules();

}  // namespace vramtrace::stack
