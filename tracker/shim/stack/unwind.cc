#include "tracker/shim/stack/unwind.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <unwind.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>

#include "tracker/shim/arch/cpu.h"
#include "tracker/shim/arch/linux.h"
#include "tracker/shim/runtime/address.h"
#include "tracker/shim/stack/frame_rule.h"

namespace vramtrace::stack {
namespace {

// A cached rule is one word, so readers need no lock. From the top bit down, it has: the return
// address without the bits that chose its set (33), the CFA offset in words (20), how many words
// below the CFA the frame pointer is saved (9), and the kind (2).
constexpr int kSetBits = 14;
constexpr int kRuleBits = 31;
static_assert(64 - kRuleBits + kSetBits >= arch::kAddressBits);
constexpr size_t kWays = 4;
constexpr uintptr_t kLargestFiberFrame = 1 << 20;
constexpr uint64_t kOffsetLimit = 1 << 20;
constexpr uint64_t kSlotLimit = 1 << 9;

struct alignas(32) Set : std::array<std::atomic<uint64_t>, kWays> {};
constinit std::array<Set, 1 << kSetBits> sets = {};

[[gnu::noinline]] uint64_t LearnRule(uintptr_t return_address, Set& set) {
  const FrameRule rule = FindFrameRule(return_address - 1);
  const auto offset =
      static_cast<uint64_t>(rule.kind == FrameRule::kComplex ? rule.cfa_slot : rule.cfa_offset) / 8;
  const auto slot = static_cast<uint64_t>(rule.saved[arch::kFramePointer] / -8);
  const bool fits = offset < kOffsetLimit && slot < kSlotLimit;
  const uint64_t entry =
      (return_address >> kSetBits << kRuleBits) |
      (fits ? offset << 11 | slot << 2 | rule.kind : uint64_t{FrameRule::kComplex});
  size_t way = 0;
  while (way < kWays && set[way].load(std::memory_order_relaxed) != 0) ++way;
  if (way == kWays) way = arch::Cycles() / 64 % kWays;
  set[way].store(entry, std::memory_order_relaxed);
  return entry;
}

uint64_t RuleAt(uintptr_t return_address) {
  Set& set = sets[return_address % sets.size()];
  for (const std::atomic<uint64_t>& way : set) {
    const uint64_t entry = way.load(std::memory_order_relaxed);
    if (entry >> kRuleBits == return_address >> kSetBits) return entry;
  }
  return LearnRule(return_address, set);
}

// Raises `end` to `wanted` if those pages are readable, since a fiber's stack has no known end. The
// probe is an invalid sigprocmask, which fails with EFAULT and not EINVAL on an unreadable mask.
[[gnu::noinline]] bool ExtendFiberStack(uintptr_t& end, uintptr_t wanted) {
  for (const uintptr_t limit = end + kLargestFiberFrame; end < wanted; end += arch::kPageBytes) {
    if (wanted > limit ||
        syscall(SYS_rt_sigprocmask, -1, end, nullptr, arch::kKernelSigsetBytes) == 0 ||
        errno != EINVAL)
      return false;
  }
  return true;
}

bool IsOnSignalStack() {
  stack_t stack;
  return sigaltstack(nullptr, &stack) == 0 && (stack.ss_flags & SS_ONSTACK) != 0;
}

// Far slower, but it follows every rule. It trusts every return address, so it is not for fibers.
[[gnu::noinline]] void UnwindWithLibgcc(WalkStart start, Walk& walk) {
  struct State {
    WalkStart start;
    Walk& walk;
  } state{start, walk};
  walk.depth = walk.word_count = 0;
  _Unwind_Backtrace(
      [](_Unwind_Context* context, void* argument) {
        auto& [from, into] = *static_cast<State*>(argument);
        const uintptr_t pc = _Unwind_GetIP(context);
        if (into.depth == kMaxNativeFrames || pc == 0) return _URC_END_OF_STACK;
        if (into.depth > 0 || _Unwind_GetCFA(context) >= from.sp)
          into.return_addresses[into.depth++] = pc;
        return _URC_NO_REASON;
      },
      &state);
}

}  // namespace

void internal::FindStackBounds() {
  stack_bounds = {1, 1};
  if (pthread_attr_t attributes; pthread_getattr_np(pthread_self(), &attributes) == 0) {
    void* low = nullptr;
    size_t size = 0;
    pthread_attr_getstack(&attributes, &low, &size);
    pthread_attr_destroy(&attributes);
    // Under `ulimit -s unlimited` it reaches down to the heap, which then grows into it.
    constexpr size_t kLargestStack = size_t{1} << 36;
    const uintptr_t high = AddressOf(low) + size;
    stack_bounds = {high - std::min(size, kLargestStack), high};
  }
}

[[gnu::no_sanitize_address]] void Unwind(WalkStart start, Walk& walk) {
  uintptr_t end = StackEnd(start);
  const bool is_fiber = end == 0;
  if (is_fiber) end = RoundUpToPage(start.sp);
  size_t depth = 0;
  size_t words = 0;
  // The frame pointer is read only where a frame needs it, since elsewhere it may hold anything.
  uintptr_t fp_place = start.sp - arch::kFramePointerBelowCfa;
  for (uintptr_t sp = start.sp; depth < kMaxNativeFrames;) {
    const uintptr_t pc_place = sp - arch::kReturnAddressBelowCfa;
    walk.word_offsets[words++] = static_cast<int32_t>(pc_place - start.sp);
    const uintptr_t pc = *reinterpret_cast<const uintptr_t*>(pc_place);
    if (pc >> kSetBits == 0 || pc >> (64 - kRuleBits + kSetBits) != 0) break;
    walk.return_addresses[depth++] = pc;
    const uint64_t rule = RuleAt(pc);
    const uint64_t kind = rule & 3;
    const uintptr_t offset = (rule >> 11) % kOffsetLimit * 8;
    if (kind == FrameRule::kComplex) {
      const uintptr_t fp = *reinterpret_cast<const uintptr_t*>(fp_place);
      if (offset == 0 || fp < sp + offset || fp >= end || fp % 8 != 0) {
        if (!is_fiber || IsOnSignalStack()) return UnwindWithLibgcc(start, walk);
        break;
      }
      walk.word_offsets[words++] = static_cast<int32_t>(fp_place - start.sp);
      walk.word_offsets[words++] = static_cast<int32_t>(fp - offset - start.sp);
      sp = *reinterpret_cast<const uintptr_t*>(fp - offset);
      if (sp <= fp || sp > end || sp % 8 != 0) break;
      fp_place = fp;
      continue;
    }
    if (kind == FrameRule::kOutermost) break;
    uintptr_t cfa = sp;
    if (kind == FrameRule::kFromFramePointer) {
      walk.word_offsets[words++] = static_cast<int32_t>(fp_place - start.sp);
      cfa = *reinterpret_cast<const uintptr_t*>(fp_place);
    }
    cfa += offset;
    const uintptr_t slot = (rule >> 2) % kSlotLimit * 8;
    if (cfa <= sp || cfa - sp < slot || cfa % 8 != 0) break;
    if (cfa > end && (!is_fiber || !ExtendFiberStack(end, cfa))) break;
    if (slot != 0) fp_place = cfa - slot;
    sp = cfa;
  }
  walk.depth = depth;
  walk.word_count = !is_fiber && end - start.sp <= INT32_MAX ? words : 0;
}

void ForgetFrameRules() {
  for (Set& set : sets) {
    for (std::atomic<uint64_t>& way : set) way.store(0, std::memory_order_relaxed);
  }
}

}  // namespace vramtrace::stack
