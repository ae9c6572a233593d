#include "tracker/shim/arch/frames.h"

#include <cstring>
#include <string_view>

namespace vramtrace::arch {

// libgcc does not give out DWARF expressions, so the entry's bytes are searched for GCC's two.
uint32_t CfaSlotOfRealignedFrame(const void* entry) {
  using std::string_view_literals::operator""sv;
  constexpr std::string_view kCfaIsRbpPlus = "\x0f\x03\x76";  // Then an offset, and kDereference.
  constexpr char kDereference = 6;
  constexpr std::string_view kRbpIsSavedAtRbp = "\x10\x06\x02\x76\x00"sv;
  uint32_t size = 0;
  std::memcpy(&size, entry, sizeof size);
  if (size == UINT32_MAX) return 0;  // The 64-bit format.
  const std::string_view bytes(static_cast<const char*>(entry) + sizeof size, size);
  const size_t at = bytes.find(kCfaIsRbpPlus);
  if (at == std::string_view::npos || at + 4 >= size || bytes[at + 4] != kDereference ||
      bytes.find(kRbpIsSavedAtRbp) == std::string_view::npos) {
    return 0;
  }
  const uint32_t below = 0x80 - static_cast<uint8_t>(bytes[at + 3]);  // One byte of signed LEB128.
  return below <= 64 && below % 8 == 0 ? below : 0;
}

}  // namespace vramtrace::arch
