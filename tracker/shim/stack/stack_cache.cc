#include "tracker/shim/stack/stack_cache.h"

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

// Cached stacks are never changed or freed, so threads share them without a lock. Past this many
// bytes, new stacks are always walked.
constexpr size_t kMostBytes = 16 << 20;
constexpr size_t kSlots = 1 << 13;
constexpr size_t kHistories = 1 << 12;

// Offsets are in words, from here.
constexpr int32_t kLowestOffset = -arch::kFramePointerBelowCfa;
constexpr int32_t kHighestOffset = UINT16_MAX * 8 + kLowestOffset;

// Each offset of a group feeds its own checksum, so that none waits for another.
using Group = std::array<uint16_t, 4>;
using Digest = std::array<uint64_t, 2>;

// A stack that was walked once. The offsets of the words that the walk read follow it in memory.
struct CachedStack {
  uintptr_t sp;
  uint32_t reach;  // From `sp` to the highest word that it reads.
  uint32_t group_count;
  uint64_t hash;
  Digest digest;

  Group* groups() { return reinterpret_cast<Group*>(this + 1); }
};

// The last two stacks that followed a given pair of stacks.
using Guesses = std::array<std::atomic<CachedStack*>, 2>;

constinit std::array<std::atomic<CachedStack*>, kSlots> by_stack = {};
constinit std::array<Guesses, kHistories> by_history = {};
constinit std::atomic<size_t> bytes_used = 0;
constinit thread_local std::array<uint64_t, 2> last_hashes = {};

[[gnu::no_sanitize_address, gnu::always_inline]] inline Digest DigestOf(CachedStack& cached) {
  const auto* stack = reinterpret_cast<const uint64_t*>(cached.sp + kLowestOffset);
  uint64_t a = 0, b = 0, c = 0, d = 0;
  for (const Group& group : std::span(cached.groups(), cached.group_count)) {
    a = arch::CrcWord(a, stack[group[0]]);
    b = arch::CrcWord(b, stack[group[1]]);
    c = arch::CrcWord(c, stack[group[2]]);
    d = arch::CrcWord(d, stack[group[3]]);
  }
  return {a << 32 | b, c << 32 | d};
}

[[gnu::no_sanitize_address, gnu::always_inline]] inline bool IsOnStack(CachedStack* cached,
                                                                       WalkStart start) {
  if (cached == nullptr || cached->sp != start.sp || start.sp + cached->reach >= StackEnd(start))
    return false;
  const Digest digest = DigestOf(*cached);
  return ((digest[0] ^ cached->digest[0]) | (digest[1] ^ cached->digest[1])) == 0;
}

[[gnu::no_sanitize_address]] CachedStack* CacheStack(WalkStart start, const Walk& walk,
                                                     uint64_t hash) {
  const std::span offsets(walk.word_offsets.data(), walk.word_count);
  const auto group_count = static_cast<uint32_t>((offsets.size() + 3) / 4);
  const size_t bytes = sizeof(CachedStack) + group_count * sizeof(Group);
  if (offsets.empty() || bytes_used + bytes > kMostBytes) return nullptr;
  const int32_t reach = std::max(*std::max_element(offsets.begin(), offsets.end()), 0);
  if (reach > kHighestOffset) return nullptr;
  bytes_used += bytes;
  auto* cached = new (operator new(bytes))
      CachedStack{start.sp, static_cast<uint32_t>(reach), group_count, hash};
  for (size_t i = 0; i < group_count * 4; ++i)
    cached->groups()[i / 4][i % 4] = (offsets[std::min(i, offsets.size() - 1)] - kLowestOffset) / 8;
  cached->digest = DigestOf(*cached);
  return cached;
}

[[gnu::noinline]] uint64_t WalkAndRemember(WalkStart start, Guesses& guesses, Walk& walk) {
  Unwind(start, walk);
  uint64_t hash = walk.depth;
  for (const uintptr_t address : std::span(walk.return_addresses.data(), walk.depth))
    hash = Mix(hash, address);
  std::atomic<CachedStack*>& known = by_stack[Mix(hash, start.sp) % kSlots];
  CachedStack* cached = known.load(std::memory_order_acquire);
  if (cached == nullptr || cached->hash != hash || cached->sp != start.sp) {
    cached = CacheStack(start, walk, hash);
    known.store(cached, std::memory_order_release);
  }
  guesses[1].store(guesses[0].exchange(cached, std::memory_order_acq_rel),
                   std::memory_order_release);
  return hash;
}

[[gnu::noinline]] uint64_t WalkOnOwnStack(WalkStart start, Guesses& guesses) {
  Walk walk;
  return WalkAndRemember(start, guesses, walk);
}

// A Walk is large, so it goes on the heap if the stack is nearly full or its size is not known.
[[gnu::noinline]] uint64_t WalkAnywhere(WalkStart start, Guesses& guesses) {
  if (StackEnd(start) != 0 && start.sp - internal::stack_bounds[0] > 4 * sizeof(Walk))
    return WalkOnOwnStack(start, guesses);
  return WalkAndRemember(start, guesses, *std::make_unique_for_overwrite<Walk>());
}

[[gnu::noinline, gnu::no_sanitize_address]] uint64_t TrySecondGuess(WalkStart start,
                                                                    Guesses& guesses) {
  CachedStack* cached = guesses[1].load(std::memory_order_acquire);
  return IsOnStack(cached, start) ? cached->hash : WalkAnywhere(start, guesses);
}

}  // namespace

[[gnu::hot, gnu::no_sanitize_address]] uint64_t HashNativeStack(WalkStart start) {
  Guesses& guesses = by_history[Mix(last_hashes[0] + 3 * last_hashes[1], start.sp) % kHistories];
  CachedStack* cached = guesses[0].load(std::memory_order_acquire);
  const uint64_t hash = IsOnStack(cached, start) ? cached->hash : TrySecondGuess(start, guesses);
  last_hashes = {hash, last_hashes[0]};
  return hash;
}

void ForgetCachedStacks() {
  for (std::atomic<CachedStack*>& slot : by_stack) slot.store(nullptr, std::memory_order_relaxed);
  for (Guesses& guesses : by_history) {
    for (std::atomic<CachedStack*>& slot : guesses) slot.store(nullptr, std::memory_order_relaxed);
  }
}

}  // namespace vramtrace::stack
