// How to step from a call to its caller, from the module's .eh_frame.
#pragma once

#include <array>
#include <cstdint>

#include "tracker/shim/arch/frames.h"

namespace vramtrace::stack {

struct FrameRule {
  enum Kind : uint8_t {
    kFromStackPointer,  // The CFA is the stack pointer plus `cfa_offset`.
    kFromFramePointer,  // Likewise. Assumed for generated code, which has no .eh_frame.
    kOutermost,         // There is no caller.
    kComplex,           // A signal frame or a realigned stack.
  };
  Kind kind = kComplex;
  int64_t cfa_offset = 0;
  uint32_t cfa_slot = 0;  // For kComplex: see arch::CfaSlotOfRealignedFrame.
  // Where each of the caller's registers is saved, as an offset from the CFA, or 0 if it is not.
  std::array<int32_t, arch::kRegisterCount> saved = {};
};

// Takes no lock, but about a microsecond. `pc` is inside an instruction, not after it.
FrameRule FindFrameRule(uintptr_t pc);

}  // namespace vramtrace::stack
