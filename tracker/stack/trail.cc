#include "tracker/stack/trail.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <span>
#include <vector>

namespace vramtrace::stack {
namespace {

// Trails are never changed or freed, so threads share them without a lock. Past this, stacks that
// have none are walked.
constexpr size_t kMostBytes = 16 << 20;
constexpr size_t kSlots = 1 << 13;

// A word's offset, in words, above its value. Return addresses and frame pointers take 47 bits.
constexpr int kValueBits = 47;
constexpr int32_t kLowestOffset = -16;
constexpr int32_t kHighestOffset = (1 << (64 - kValueBits)) * 8 + kLowestOffset - 8;

struct Trail {
  uintptr_t sp;
  uintptr_t last;  // The highest address that it reads.
  uint64_t hash;
  std::vector<uint64_t> words;
};

using Slots = std::array<std::atomic<const Trail*>, kSlots>;
constinit Slots by_stack = {};
constinit Slots by_history = {};
constinit std::atomic<size_t> bytes_used = 0;
constinit thread_local std::array<uint64_t, 2> last_hashes = {};

[[gnu::no_sanitize_address]] bool IsOnStack(const Trail& trail) {
  const auto* stack = reinterpret_cast<const uint64_t*>(trail.sp + kLowestOffset);
  uint64_t difference = 0;
  for (const uint64_t word : trail.words) {
    difference |= stack[word >> kValueBits] ^ (word & ((uint64_t{1} << kValueBits) - 1));
  }
  return difference == 0;
}

[[gnu::no_sanitize_address]] const Trail* MakeTrail(Start start, const Walk& walk, uint64_t hash) {
  const size_t bytes = sizeof(Trail) + walk.word_count * 8;
  if (walk.word_count == 0 || bytes_used + bytes > kMostBytes) return nullptr;
  Trail trail{start.sp, start.sp, hash};
  trail.words.reserve(walk.word_count);
  for (const int32_t offset : std::span(walk.word_offsets.data(), walk.word_count)) {
    const uint64_t value = *reinterpret_cast<const uint64_t*>(start.sp + offset);
    if (offset > kHighestOffset || value >> kValueBits != 0) return nullptr;
    trail.words.push_back(static_cast<uint64_t>(offset - kLowestOffset) / 8 << kValueBits | value);
    trail.last = std::max(trail.last, start.sp + offset);
  }
  bytes_used += bytes;
  return new Trail(std::move(trail));
}

[[gnu::noinline]] uint64_t WalkAndRemember(Start start, std::atomic<const Trail*>& guess) {
  Walk walk;
  Unwind(start, walk);
  uint64_t hash = walk.depth;
  for (const uintptr_t address : std::span(walk.return_addresses.data(), walk.depth))
    hash = Mix(hash, address);
  std::atomic<const Trail*>& known = by_stack[Mix(hash, start.sp) % kSlots];
  const Trail* trail = known.load(std::memory_order_acquire);
  if (trail == nullptr || trail->hash != hash || trail->sp != start.sp) {
    trail = MakeTrail(start, walk, hash);
    known.store(trail, std::memory_order_release);
  }
  guess.store(trail, std::memory_order_release);
  return hash;
}

}  // namespace

[[gnu::hot]] uint64_t HashNativeStack(Start start) {
  std::atomic<const Trail*>& guess =
      by_history[Mix(last_hashes[0] + 3 * last_hashes[1], start.sp) % kSlots];
  const Trail* trail = guess.load(std::memory_order_acquire);
  const bool is_right = trail != nullptr && trail->sp == start.sp &&
                        trail->last < StackEnd(start) && IsOnStack(*trail);
  const uint64_t hash = is_right ? trail->hash : WalkAndRemember(start, guess);
  last_hashes = {hash, last_hashes[0]};
  return hash;
}

void ForgetTrails() {
  for (Slots* slots : {&by_stack, &by_history}) {
    for (std::atomic<const Trail*>& slot : *slots) slot.store(nullptr, std::memory_order_relaxed);
  }
}

}  // namespace vramtrace::stack
