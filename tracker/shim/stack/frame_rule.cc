#include "tracker/shim/stack/frame_rule.h"

#include <cstring>
#include <string_view>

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

namespace {

// libgcc does not give out expressions, so GCC's two for such a frame are looked for in its entry:
// the caller's rbp is at rbp, and the CFA is the word at a small offset from it.
uint32_t CfaBelowRbp(const void* entry) {
  using std::string_view_literals::operator""sv;
  uint32_t size = 0;
  std::memcpy(&size, entry, sizeof size);
  if (size == UINT32_MAX) return 0;
  const std::string_view bytes(static_cast<const char*>(entry) + sizeof size, size);
  constexpr std::string_view kCfaFromRbp = "\x0f\x03\x76";
  constexpr char kDereference = 6;
  const size_t at = bytes.find(kCfaFromRbp);
  if (at == std::string_view::npos || at + 4 >= size || bytes[at + 4] != kDereference ||
      bytes.find("\x10\x06\x02\x76\x00"sv) == std::string_view::npos) {
    return 0;
  }
  const uint32_t below = 0x80 - static_cast<uint8_t>(bytes[at + 3]);  // One byte of signed LEB128.
  return below <= 64 && below % 8 == 0 ? below : 0;
}

}  // namespace

FrameRule FindFrameRule(uintptr_t pc) {
  FrameRule rule;
  // With no entry, libgcc would read the code at `pc`, which may not be an address at all.
  void* bases[3];
  const void* entry = _Unwind_Find_FDE(reinterpret_cast<void*>(pc), bases);
  if (entry == nullptr) {
    rule.kind = FrameRule::kFromRbp;
    rule.cfa_offset = 16;
    rule.saved[kRbp] = -16;
    return rule;
  }
  LibgccFrameState state{};
  if (__frame_state_for(reinterpret_cast<void*>(pc), &state) == nullptr) {
    rule.cfa_below_rbp = CfaBelowRbp(entry);
    return rule;
  }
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
