// Walks the calling thread's native stack. It takes no lock, and reads nothing outside that stack.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "tracker/shim/arch/frames.h"

namespace vramtrace::stack {

// Deeper stacks keep their innermost frames.
inline constexpr size_t kMaxNativeFrames = 512;

// Where a walk starts: just inside a live function that has a frame pointer.
struct WalkStart {
  explicit WalkStart(void* frame_address)
      : sp(reinterpret_cast<uintptr_t>(frame_address) + arch::kFramePointerBelowCfa) {}
  uintptr_t sp;
};

struct Walk {
  size_t depth = 0;
  std::array<uintptr_t, kMaxNativeFrames> return_addresses;  // Innermost first.

  // Where each word that decided the walk lies, from its start. Another walk from there that found
  // the same words would go the same way. Empty if the walk cannot be repeated so.
  size_t word_count = 0;
  std::array<int32_t, 3 * kMaxNativeFrames + 1> word_offsets;
};

void Unwind(WalkStart start, Walk& walk);

namespace internal {
inline constinit thread_local std::array<uintptr_t, 2> stack_bounds = {};
void FindStackBounds();
}  // namespace internal

// The end of the calling thread's stack, or 0 if `start` is on another, as a fiber's is.
inline uintptr_t StackEnd(WalkStart start) {
  if (internal::stack_bounds[1] == 0) [[unlikely]]
    internal::FindStackBounds();
  const auto [low, high] = internal::stack_bounds;
  return start.sp >= low && start.sp < high ? high : 0;
}

// Call after a module is unloaded: another may come to its addresses.
void ForgetFrameRules();

}  // namespace vramtrace::stack
