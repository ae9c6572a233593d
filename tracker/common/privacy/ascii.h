// Character classes that ignore the locale. Abseil's need its library, which the shim lacks.
#pragma once

#include <algorithm>
#include <span>
#include <string_view>

namespace vramtrace::privacy {

constexpr bool IsAscii(char c) { return static_cast<unsigned char>(c) < 0x80; }
constexpr bool IsDigit(char c) { return c >= '0' && c <= '9'; }
constexpr bool IsLower(char c) { return c >= 'a' && c <= 'z'; }
constexpr bool IsUpper(char c) { return c >= 'A' && c <= 'Z'; }
constexpr bool IsLetter(char c) { return IsLower(c) || IsUpper(c); }
constexpr bool IsAlphanumeric(char c) { return IsLetter(c) || IsDigit(c); }
constexpr bool IsInIdentifier(char c) { return IsAlphanumeric(c) || c == '_' || !IsAscii(c); }
constexpr char Lower(char c) { return IsUpper(c) ? static_cast<char>(c - 'A' + 'a') : c; }
constexpr bool IsAnyOf(char c, std::string_view set) { return set.find(c) != set.npos; }

// Ignores the case of `word`. The list is in lower case.
inline bool IsListed(std::string_view word, std::span<const std::string_view> list) {
  return std::ranges::any_of(
      list, [&](std::string_view entry) { return std::ranges::equal(word, entry, {}, Lower); });
}

// The end of the characters from `at` on that pass the test.
template <class Test>
size_t EndOfRun(std::string_view text, size_t at, const Test& test) {
  while (at < text.size() && test(text[at])) ++at;
  return at;
}

}  // namespace vramtrace::privacy
