#include "tracker/analysis/gate/pattern.h"

#include <vector>

#include "absl/strings/ascii.h"

namespace vramtrace::gate {
namespace {

bool IsOfWord(char c) { return absl::ascii_isalnum(c) || c == '_' || !absl::ascii_isascii(c); }

bool IsContinuation(char c) { return (c & 0xc0) == 0x80; }

}  // namespace

bool HasPattern(std::string_view text, std::string_view pattern) {
  // Which lengths of the pattern fit what ends here. Nothing is tried twice, however many stars.
  std::vector<char> fits(pattern.size() + 1);
  for (size_t at = 0;; ++at) {
    const bool is_edge =
        at == 0 || at == text.size() || !IsOfWord(text[at - 1]) || !IsOfWord(text[at]);
    fits[0] = static_cast<char>(is_edge);
    for (size_t i = 0; i < pattern.size(); ++i) {
      if (fits[i] != 0 && pattern[i] == '*') fits[i + 1] = 1;
    }
    if (fits.back() != 0 && is_edge) return true;
    if (at == text.size()) return false;
    const bool is_within = IsContinuation(text[at]);
    for (size_t i = pattern.size(); i-- > 0;) {
      const bool stays = pattern[i] == '*' || (pattern[i] == '?' && is_within);
      const bool advances = pattern[i] == '?' ? !is_within : pattern[i] == text[at];
      fits[i + 1] = static_cast<char>((stays && fits[i + 1] != 0) || (advances && fits[i] != 0));
    }
  }
}

}  // namespace vramtrace::gate
