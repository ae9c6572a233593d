// Registers and stack frames. A frame's CFA, or canonical frame address, is the stack pointer that
// its caller had before the call.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace vramtrace::arch {

// Registers go by their DWARF numbers.
inline constexpr size_t kRegisterCount = 16;
inline constexpr uint8_t kFramePointer = 6;  // rbp
inline constexpr uint8_t kStackPointer = 7;  // rsp
inline constexpr std::array<uint8_t, 6> kCalleeSaved = {3, kFramePointer, 12, 13, 14, 15};
inline constexpr uint8_t kReturnAddressColumn = 16;
inline constexpr size_t kLibgccColumns = 18;  // In its struct frame_state.

// How far below the CFA every frame keeps its return address. Where a link register makes that
// vary, stack::FrameRule must carry it.
inline constexpr int kReturnAddressBelowCfa = 8;
// In a frame that has a frame pointer, how far below the CFA that points. The caller's is saved
// there.
inline constexpr int kFramePointerBelowCfa = 16;
inline constexpr uintptr_t kStackAlignment = 16;

struct Registers {
  uintptr_t pc = 0;  // Inside an instruction, and not after it as a return address is.
  uintptr_t sp = 0;
  std::array<uintptr_t, kRegisterCount> saved = {};  // 0 where the value is not known.
};

// Notes the pc, stack pointer and frame pointer of the function that this is inlined into.
[[gnu::always_inline]] inline void CaptureRegisters(Registers& registers) {
  asm volatile("lea (%%rip), %0; mov %%rsp, %1; mov %%rbp, %2"
               : "=&a"(registers.pc), "=&c"(registers.sp), "=&d"(registers.saved[kFramePointer]));
}

// If GCC realigned the frame that this .eh_frame entry describes, returns how far below the frame
// pointer it stores the CFA. Otherwise returns 0.
uint32_t CfaSlotOfRealignedFrame(const void* entry);

}  // namespace vramtrace::arch
