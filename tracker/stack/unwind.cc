#include "tracker/stack/unwind.h"

#include <pthread.h>
#include <unwind.h>

#include <array>
#include <atomic>

#include "tracker/base/safe_read.h"
#include "tracker/stack/frame_rule.h"

namespace vramtrace::stack {
namespace {

// A cached rule is one word, so readers need no lock:
//   the return address above its set's bits (33) | CFA offset / 8 (20) | rbp's slot / -8 (9) | kind
constexpr int kSetBits = 14;
constexpr int kRuleBits = 31;
constexpr size_t kWays = 4;
constexpr uint64_t kOffsetLimit = 1 << 20;
constexpr uint64_t kSlotLimit = 1 << 9;

struct alignas(32) Set : std::array<std::atomic<uint64_t>, kWays> {};
constinit std::array<Set, 1 << kSetBits> sets = {};

[[gnu::noinline]] uint64_t LearnRule(uintptr_t return_address, Set& set) {
  const FrameRule rule = FindFrameRule(return_address - 1);
  const auto offset = static_cast<uint64_t>(rule.cfa_offset / 8);
  const auto slot = static_cast<uint64_t>(rule.saved[kRbp] / -8);
  const bool fits = offset < kOffsetLimit && slot < kSlotLimit;
  const uint64_t entry =
      (return_address >> kSetBits << kRuleBits) |
      (fits ? offset << 11 | slot << 2 | rule.kind : uint64_t{FrameRule::kComplex});
  size_t way = 0;
  while (way < kWays && set[way].load(std::memory_order_relaxed) != 0) ++way;
  if (way == kWays) way = __builtin_ia32_rdtsc() / 64 % kWays;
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

struct Bounds {
  uintptr_t low = 0;
  uintptr_t high = 0;
};

const Bounds& StackBounds() {
  static constinit thread_local Bounds bounds;
  if (bounds.high == 0) [[unlikely]] {
    bounds = {1, 1};
    if (pthread_attr_t attributes; pthread_getattr_np(pthread_self(), &attributes) == 0) {
      void* low = nullptr;
      size_t size = 0;
      pthread_attr_getstack(&attributes, &low, &size);
      pthread_attr_destroy(&attributes);
      bounds = {AddressOf(low), AddressOf(low) + size};
    }
  }
  return bounds;
}

// About forty times slower, but it follows every rule, and stacks whose bounds are not known.
[[gnu::noinline]] size_t UnwindWithLibgcc(std::span<uintptr_t> out) {
  std::span<uintptr_t> rest = out;
  _Unwind_Backtrace(
      [](_Unwind_Context* context, void* argument) {
        auto& free = *static_cast<std::span<uintptr_t>*>(argument);
        const uintptr_t pc = _Unwind_GetIP(context);
        if (free.empty() || pc == 0) return _URC_END_OF_STACK;
        free.front() = pc;
        free = free.subspan(1);
        return _URC_NO_REASON;
      },
      &rest);
  return out.size() - rest.size();
}

}  // namespace

[[gnu::noinline, gnu::no_sanitize_address]] size_t Unwind(std::span<uintptr_t> out) {
  const auto word_at = [](uintptr_t address) __attribute__((always_inline, no_sanitize_address)) {
    return *reinterpret_cast<const uintptr_t*>(address);
  };
  // Asking for the frame's address gives this function a frame pointer to start from.
  uintptr_t sp = AddressOf(__builtin_frame_address(0)) + 16;
  uintptr_t bp = word_at(sp - 16);
  const Bounds bounds = StackBounds();
  if (sp < bounds.low || sp >= bounds.high) return UnwindWithLibgcc(out);

  size_t depth = 0;
  while (depth < out.size()) {
    const uintptr_t pc = word_at(sp - 8);
    if (pc >> kSetBits == 0 || pc >> (64 - kRuleBits + kSetBits) != 0) break;
    out[depth++] = pc;
    const uint64_t rule = RuleAt(pc);
    const uint64_t kind = rule & 3;
    if (kind == FrameRule::kComplex) return UnwindWithLibgcc(out);
    if (kind == FrameRule::kOutermost) break;
    const uintptr_t cfa = (kind == FrameRule::kFromRsp ? sp : bp) + (rule >> 11) % kOffsetLimit * 8;
    const uintptr_t slot = (rule >> 2) % kSlotLimit * 8;
    if (cfa <= sp || cfa > bounds.high || cfa - sp < slot || cfa % 8 != 0) break;
    if (slot != 0) bp = word_at(cfa - slot);
    sp = cfa;
  }
  return depth;
}

void ForgetFrameRules() {
  for (Set& set : sets) {
    for (std::atomic<uint64_t>& way : set) way.store(0, std::memory_order_relaxed);
  }
}

}  // namespace vramtrace::stack
