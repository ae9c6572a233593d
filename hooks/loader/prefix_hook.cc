#include "hooks/loader/prefix_hook.h"

#include <cstddef>

namespace vramtrace::loader {
namespace {

// The assembly below has the same two numbers.
constexpr size_t kDetourCount = 64;
constexpr size_t kDetourBytes = 16;

struct Detour {
  const PrefixHook* hook = nullptr;
  void* real = nullptr;
};
// An entry is written once, before any slot points at its code.
constinit std::array<Detour, kDetourCount> detours;

}  // namespace

extern "C" {
// The linker defines these around the section.
[[gnu::visibility("hidden")]] extern const PrefixHook* __start_vramtrace_prefixes[];
[[gnu::visibility("hidden")]] extern const PrefixHook* __stop_vramtrace_prefixes[];

[[gnu::visibility("hidden")]] extern char detour_code[];

[[gnu::used]] void* RunDetour(const Arguments& arguments, uint32_t index) {
  detours[index].hook->before(arguments);
  return detours[index].real;
}
}

// Each detour puts its index in r11, which no call preserves. The common part leaves the stack as
// it found it, so arguments in memory and the return address reach the real function as they were.
asm(R"(
  .pushsection .text
  .balign 16
  .type detour_code, @function
detour_code:
  .cfi_startproc
  .set .Lindex, 0
  .rept 64
  endbr64
  mov $.Lindex, %r11d
  jmp .Lcommon
  .balign 16
  .set .Lindex, .Lindex + 1
  .endr
.Lcommon:
  sub $184, %rsp
  .cfi_adjust_cfa_offset 184
  mov %rdi, 0(%rsp)
  mov %rsi, 8(%rsp)
  mov %rdx, 16(%rsp)
  mov %rcx, 24(%rsp)
  mov %r8, 32(%rsp)
  mov %r9, 40(%rsp)
  mov %rax, 176(%rsp)
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7
  movups %xmm\n, 48 + 16 * \n(%rsp)
  .endr
  mov %rsp, %rdi
  mov %r11d, %esi
  call RunDetour
  mov %rax, %r11
  mov 0(%rsp), %rdi
  mov 8(%rsp), %rsi
  mov 16(%rsp), %rdx
  mov 24(%rsp), %rcx
  mov 32(%rsp), %r8
  mov 40(%rsp), %r9
  mov 176(%rsp), %rax
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7
  movups 48 + 16 * \n(%rsp), %xmm\n
  .endr
  add $184, %rsp
  .cfi_adjust_cfa_offset -184
  jmp *%r11
  .cfi_endproc
  .size detour_code, . - detour_code
  .popsection
)");

std::span<const PrefixHook* const> AllPrefixHooks() {
  return {&__start_vramtrace_prefixes[0], &__stop_vramtrace_prefixes[0]};
}

void* DetourFor(const PrefixHook& hook, void* real) {
  for (size_t i = 0; i < detours.size(); ++i) {
    if (detours[i].hook == nullptr) detours[i] = {&hook, real};
    if (detours[i].hook == &hook && detours[i].real == real) return detour_code + i * kDetourBytes;
  }
  return nullptr;
}

}  // namespace vramtrace::loader
