// How to step from a call to its caller, from the module's .eh_frame.
#pragma once

#include <array>
#include <cstdint>

namespace vramtrace::stack {

// DWARF's numbers for x86-64.
inline constexpr uint8_t kRbp = 6;
inline constexpr uint8_t kRsp = 7;
inline constexpr std::array<uint8_t, 6> kCalleeSaved = {3, kRbp, 12, 13, 14, 15};

struct FrameRule {
  enum Kind : uint8_t {
    kFromRsp,    // The canonical frame address (CFA) is rsp + cfa_offset.
    kFromRbp,    // It is rbp + cfa_offset. Assumed for generated code, which has no .eh_frame.
    kOutermost,  // There is no caller.
    kComplex,    // A signal frame or a realigned stack.
  };
  Kind kind = kComplex;
  int64_t cfa_offset = 0;
  // If a kComplex frame is one that GCC realigned: how far below rbp it keeps the CFA.
  uint32_t cfa_below_rbp = 0;
  // Where each of the caller's registers is saved, from the CFA, or 0 if it is not.
  std::array<int32_t, 16> saved = {};
};

// Takes no lock, but about a microsecond. `pc` is inside an instruction, not after it.
FrameRule FindFrameRule(uintptr_t pc);

}  // namespace vramtrace::stack
