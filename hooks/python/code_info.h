// What the fast paths need to know of a code object, in a table that takes no lock and no GIL.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "hooks/python/api.h"
#include "tracker/shim/runtime/hash.h"

namespace vramtrace::python {

enum CodeFlag : uint32_t {
  kRunsModule = 1,    // Its `self` may be a torch.nn.Module that is being called.
  kBuildsModule = 2,  // Its `self` is one whose weights are being made or moved.
  kIsFold = 4,        // --fold names it.
};

struct CodeInfo {
  uint32_t flags;
  uint32_t epoch;  // Changes when a code object dies, since another may take its address.
};

namespace internal {

struct CodeSlot {
  std::atomic<uintptr_t> code_and_flags;
  std::atomic<uint32_t> epoch;
};
inline constinit std::array<CodeSlot, 8192> code_slots = {};

inline CodeSlot& SlotOf(const Object* code) {
  return code_slots[AddressOf(code) * kHashMultiplier >> 51];
}

uintptr_t Classify(const Object* code);

}  // namespace internal

inline CodeInfo InfoOf(const Object* code) {
  internal::CodeSlot& slot = internal::SlotOf(code);
  uintptr_t known = slot.code_and_flags.load(std::memory_order_relaxed);
  if ((known & ~uintptr_t{7}) != AddressOf(code)) [[unlikely]] {
    known = internal::Classify(code);
    slot.code_and_flags.store(known, std::memory_order_relaxed);
  }
  return {static_cast<uint32_t>(known & 7), slot.epoch.load(std::memory_order_relaxed)};
}

// It reads nothing of the object, which may have died.
inline uint32_t EpochOf(const Object* code) { return internal::SlotOf(code).epoch; }

// Call once, before the interpreter starts. Returns whether it could.
bool WatchCodeObjects();

}  // namespace vramtrace::python
