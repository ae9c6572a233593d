#include "tracker/stack/frame_rule.h"

namespace {

constexpr int kColumns = 18;
constexpr int kReturnAddress = 16;
constexpr char kSavedAtOffset = 1;

// libgcc's stable interface to its interpreter of call frame information. It has no header.
struct LibgccFrameState {
  void* cfa;
  void* eh_ptr;
  int64_t cfa_offset;
  int64_t args_size;
  int64_t offsets[kColumns];
  uint16_t cfa_register;
  uint16_t return_column;
  char how_saved[kColumns];
};

}  // namespace

extern "C" {
LibgccFrameState* __frame_state_for(void* pc, LibgccFrameState* state);
const void* _Unwind_Find_FDE(void* pc, void* bases);
}

namespace vramtrace::stack {

FrameRule FindFrameRule(uintptr_t pc) {
  FrameRule rule;
  // With no entry, libgcc would read the code at `pc`, which may not be an address at all.
  if (void* bases[3]; _Unwind_Find_FDE(reinterpret_cast<void*>(pc), bases) == nullptr) {
    rule.kind = FrameRule::kFromRbp;
    rule.cfa_offset = 16;
    rule.saved[kRbp] = -16;
    return rule;
  }
  LibgccFrameState state{};
  if (__frame_state_for(reinterpret_cast<void*>(pc), &state) == nullptr) return rule;
  if (state.how_saved[kReturnAddress] != kSavedAtOffset) {
    rule.kind = FrameRule::kOutermost;
    return rule;
  }
  if (state.cfa_register != kRsp && state.cfa_register != kRbp) return rule;
  rule.kind = state.cfa_register == kRsp ? FrameRule::kFromRsp : FrameRule::kFromRbp;
  rule.cfa_offset = state.cfa_offset;
  for (const uint8_t reg : kCalleeSaved) {
    if (state.how_saved[reg] == kSavedAtOffset) {
      rule.saved[reg] = static_cast<int32_t>(state.offsets[reg]);
    }
  }
  return rule;
}

}  // namespace vramtrace::stack
