// The walk is held against glibc's backtrace(), which interprets each frame's rule every time.
#include "tracker/shim/stack/unwind.h"

#include <alloca.h>
#include <execinfo.h>
#include <gtest/gtest.h>

#include <csignal>
#include <map>
#include <random>
#include <thread>
#include <vector>

#include "tracker/shim/stack/stack_cache.h"

namespace vramtrace::stack {
namespace {

using Addresses = std::vector<uintptr_t>;

struct Seen {
  Addresses walked;
  Addresses expected;
  uint64_t hash = 0;
  bool is_repeatable = false;
};
thread_local Seen seen;

[[gnu::noinline]] void Look() {
  const WalkStart start(__builtin_frame_address(0));
  Walk walk;
  Unwind(start, walk);
  std::array<uintptr_t, kMaxNativeFrames + 1> frames;
  const int depth = backtrace(reinterpret_cast<void**>(frames.data()), frames.size());
  seen = {{walk.return_addresses.begin(), walk.return_addresses.begin() + walk.depth},
          {frames.begin() + 1, frames.begin() + depth},
          HashNativeStack(start),
          walk.word_count != 0};
}

// Each digit of `route` chooses a kind of frame. The assembly prevents tail calls.
void Descend(unsigned route);

template <int>
[[gnu::noinline]] void Plain(unsigned route) {
  Descend(route);
  asm volatile("nop");
}

[[gnu::noinline]] void WithAlloca(unsigned route) {
  void* room = alloca(64 + route % 7 * 16);
  asm volatile("" : : "r"(room) : "memory");
  Descend(route);
  asm volatile("");
}

[[gnu::noinline]] void Realigned(unsigned route) {
  alignas(64) std::array<char, 64> aligned;
  asm volatile("" : : "r"(aligned.data()), "r"(alloca(64 + route % 5 * 16)) : "memory");
  Descend(route);
  asm volatile("");
}

[[gnu::noinline]] void Descend(unsigned route) {
  constexpr std::array kKinds = {Plain<0>, Plain<1>, WithAlloca, Realigned};
  route == 0 ? Look() : kKinds[route % 4](route / 4);
  asm volatile("");
}

[[gnu::noinline]] void Recurse(int depth) {
  depth == 0 ? Look() : Recurse(depth - 1);
  asm volatile("");
}

void CheckRandomStacks() {
  std::mt19937 chance(1);
  std::map<Addresses, uint64_t> hashes;
  std::map<uint64_t, Addresses> stacks;
  for (int step = 0; step < 5000; ++step) {
    // Runs that repeat make the guess right, and the rest make it wrong.
    Descend(step % 100 < 50 ? 200 + step % 3 : chance() % 300);
    ASSERT_EQ(seen.walked, seen.expected);
    ASSERT_TRUE(seen.is_repeatable);
    ASSERT_EQ(hashes.try_emplace(seen.walked, seen.hash).first->second, seen.hash);
    ASSERT_EQ(stacks.try_emplace(seen.hash, seen.walked).first->second, seen.walked);
  }
  EXPECT_GT(stacks.size(), 50U);
}

TEST(Unwind, EachStackHasItsOwnHashWhateverWasGuessed) {
  std::thread other(CheckRandomStacks);
  CheckRandomStacks();
  other.join();
}

TEST(Unwind, ADeepStackKeepsItsInnermostFrames) {
  Recurse(2000);
  EXPECT_EQ(seen.walked.size(), kMaxNativeFrames);
  EXPECT_EQ(seen.walked, seen.expected);
}

TEST(Unwind, PassesThroughASignalFrame) {
  std::signal(SIGUSR1, [](int) { Recurse(1); });  // NOLINT(bugprone-signal-handler)
  std::raise(SIGUSR1);
  EXPECT_GT(seen.walked.size(), 6U);
  EXPECT_EQ(seen.walked, seen.expected);
}

}  // namespace
}  // namespace vramtrace::stack
