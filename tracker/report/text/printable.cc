#include "tracker/report/text/printable.h"

#include <array>
#include <bit>
#include <cstdint>

namespace vramtrace::report {
namespace {

// Returns the length of the character that `text` starts with, or 0 if it starts with none.
size_t ReadCharacter(std::string_view text, char32_t& code) {
  code = static_cast<uint8_t>(text[0]);
  const size_t size = std::countl_one(static_cast<uint8_t>(code));
  if (size == 0) return 1;
  if (size == 1 || size > 4 || size > text.size()) return 0;
  code &= 0x7fU >> size;
  for (const char byte : text.substr(1, size - 1)) {
    if ((byte & 0xc0) != 0x80) return 0;
    code = (code << 6) | (byte & 0x3f);
  }
  // A lax terminal takes an overlong form for the control character that it spells.
  constexpr std::array<char32_t, 5> kLeast = {0, 0, 0x80, 0x800, 0x10000};
  return code < kLeast[size] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000) ? 0 : size;
}

bool Steers(char32_t code) {
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

std::string Printable(std::string_view text) {
  std::string printable;
  while (!text.empty()) {
    char32_t code = 0;
    const size_t size = ReadCharacter(text, code);
    printable += size == 0 || Steers(code) ? "?" : text.substr(0, size);
    text.remove_prefix(size == 0 ? 1 : size);
  }
  return printable;
}

}  // namespace vramtrace::report
