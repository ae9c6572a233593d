#include "tracker/shim/stack/trail.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>
#include <new>
#include <span>

#include "tracker/shim/arch/cpu.h"
#include "tracker/shim/arch/frames.h"
#include "tracker/shim/runtime/hash.h"

namespace vramtrace::stack {
namespace {

// Trails are never changed or freed, so threads share them without a lock. Past this, stacks that
// have none are walked.
constexpr size_t kMostBytes = 16 << 20;
constexpr size_t kSlots = 1 << 13;
constexpr size_t kHistories = 1 << 12;

// Offsets are in words, from here.
constexpr int32_t kLowestOffset = -arch::kFramePointerBelowCfa;
constexpr int32_t kHighestOffset = UINT16_MAX * 8 + kLowestOffset;

// Each offset of a group feeds its own checksum, so that none waits for another.
using Group = std::array<uint16_t, 4>;
using Digest = std::array<uint64_t, 2>;

// Its groups follow it, so that it takes two cache lines or so.
struct Trail {
  uintptr_t sp;
  uint32_t reach;  // From `sp` to the highest word that it reads.
  uint32_t group_count;
  uint64_t hash;
  Digest digest;

  Group* groups() { return reinterpret_cast<Group*>(this + 1); }
};

// What followed a history the last two times that differed.
using Guesses = std::array<std::atomic<Trail*>, 2>;

constinit std::array<std::atomic<Trail*>, kSlots> by_stack = {};
constinit std::array<Guesses, kHistories> by_history = {};
constinit std::atomic<size_t> bytes_used = 0;
constinit thread_local std::array<uint64_t, 2> last_hashes = {};

[[gnu::no_sanitize_address, gnu::always_inline]] inline Digest DigestOf(Trail& trail) {
  const auto* stack = reinterpret_cast<const uint64_t*>(trail.sp + kLowestOffset);
  uint64_t a = 0, b = 0, c = 0, d = 0;
  for (const Group& group : std::span(trail.groups(), trail.group_count)) {
    a = arch::CrcWord(a, stack[group[0]]);
    b = arch::CrcWord(b, stack[group[1]]);
    c = arch::CrcWord(c, stack[group[2]]);
    d = arch::CrcWord(d, stack[group[3]]);
  }
  return {a << 32 | b, c << 32 | d};
}

[[gnu::no_sanitize_address, gnu::always_inline]] inline bool IsOnStack(Trail* trail, Start start) {
  if (trail == nullptr || trail->sp != start.sp || start.sp + trail->reach >= StackEnd(start))
    return false;
  const Digest digest = DigestOf(*trail);
  return ((digest[0] ^ trail->digest[0]) | (digest[1] ^ trail->digest[1])) == 0;
}

[[gnu::no_sanitize_address]] Trail* MakeTrail(Start start, const Walk& walk, uint64_t hash) {
  const std::span offsets(walk.word_offsets.data(), walk.word_count);
  const auto group_count = static_cast<uint32_t>((offsets.size() + 3) / 4);
  const size_t bytes = sizeof(Trail) + group_count * sizeof(Group);
  if (offsets.empty() || bytes_used + bytes > kMostBytes) return nullptr;
  const int32_t reach = std::max(*std::max_element(offsets.begin(), offsets.end()), 0);
  if (reach > kHighestOffset) return nullptr;
  bytes_used += bytes;
  auto* trail =
      new (operator new(bytes)) Trail{start.sp, static_cast<uint32_t>(reach), group_count, hash};
  for (size_t i = 0; i < group_count * 4; ++i)
    trail->groups()[i / 4][i % 4] = (offsets[std::min(i, offsets.size() - 1)] - kLowestOffset) / 8;
  trail->digest = DigestOf(*trail);
  return trail;
}

[[gnu::noinline]] uint64_t WalkAndRemember(Start start, Guesses& guesses, Walk& walk) {
  Unwind(start, walk);
  uint64_t hash = walk.depth;
  for (const uintptr_t address : std::span(walk.return_addresses.data(), walk.depth))
    hash = Mix(hash, address);
  std::atomic<Trail*>& known = by_stack[Mix(hash, start.sp) % kSlots];
  Trail* trail = known.load(std::memory_order_acquire);
  if (trail == nullptr || trail->hash != hash || trail->sp != start.sp) {
    trail = MakeTrail(start, walk, hash);
    known.store(trail, std::memory_order_release);
  }
  guesses[1].store(guesses[0].exchange(trail, std::memory_order_acq_rel),
                   std::memory_order_release);
  return hash;
}

[[gnu::noinline]] uint64_t WalkOnOwnStack(Start start, Guesses& guesses) {
  Walk walk;
  return WalkAndRemember(start, guesses, walk);
}

// A walk's notes could overflow a stack that is nearly full, or whose size is not known.
[[gnu::noinline]] uint64_t WalkWhereThereIsRoom(Start start, Guesses& guesses) {
  if (StackEnd(start) != 0 && start.sp - internal::stack_bounds[0] > 4 * sizeof(Walk))
    return WalkOnOwnStack(start, guesses);
  return WalkAndRemember(start, guesses, *std::make_unique_for_overwrite<Walk>());
}

[[gnu::noinline, gnu::no_sanitize_address]] uint64_t GuessAgain(Start start, Guesses& guesses) {
  Trail* trail = guesses[1].load(std::memory_order_acquire);
  return IsOnStack(trail, start) ? trail->hash : WalkWhereThereIsRoom(start, guesses);
}

}  // namespace

[[gnu::hot, gnu::no_sanitize_address]] uint64_t HashNativeStack(Start start) {
  Guesses& guesses = by_history[Mix(last_hashes[0] + 3 * last_hashes[1], start.sp) % kHistories];
  Trail* trail = guesses[0].load(std::memory_order_acquire);
  const uint64_t hash = IsOnStack(trail, start) ? trail->hash : GuessAgain(start, guesses);
  last_hashes = {hash, last_hashes[0]};
  return hash;
}

void ForgetTrails() {
  for (std::atomic<Trail*>& slot : by_stack) slot.store(nullptr, std::memory_order_relaxed);
  for (Guesses& guesses : by_history) {
    for (std::atomic<Trail*>& slot : guesses) slot.store(nullptr, std::memory_order_relaxed);
  }
}

}  // namespace vramtrace::stack
