// The trampolines of calls.h. They must end in a jump, which no compiler promises.
#include "tracker/shim/arch/calls.h"

namespace vramtrace::arch {

// The real dlsym interprets RTLD_NEXT and RTLD_DEFAULT by its return address.
asm(R"(
  .pushsection .text
  .globl dlsym
  .type dlsym, @function
  .globl dlsym_entry
  .hidden dlsym_entry
dlsym:
dlsym_entry:
  .cfi_startproc
  endbr64
  sub $24, %rsp
  .cfi_adjust_cfa_offset 24
  mov %rdi, 0(%rsp)
  mov %rsi, 8(%rsp)
  mov %rsp, %rdi
  call RouteDlsym
  mov 0(%rsp), %rdi
  mov 8(%rsp), %rsi
  add $24, %rsp
  .cfi_adjust_cfa_offset -24
  jmp *%rax
  .cfi_endproc
  .size dlsym, . - dlsym
  .popsection
)");

// Each detour puts its index in r11, which no call preserves. The common part leaves the stack as
// it found it, so arguments in memory and the return address reach the real function as they were.
asm(R"(
  .pushsection .text
  .balign 16
  .globl detour_code
  .hidden detour_code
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

extern "C" [[gnu::visibility("hidden")]] char detour_code[];

void* DetourCode(size_t index) {
  constexpr size_t kDetourBytes = 16;
  static_assert(kDetourCount == 64, "the assembly repeats the detour this often");
  return detour_code + index * kDetourBytes;
}

}  // namespace vramtrace::arch
