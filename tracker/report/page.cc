#include "tracker/report/page.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace vramtrace::report {
namespace {

std::string Padding(const std::string& text, size_t width) {
  return std::string(width - std::min(width, Columns(text)), ' ');
}

}  // namespace

size_t Columns(const std::string& text) {
  return std::count_if(text.begin(), text.end(), [](char c) { return (c & 0xc0) != 0x80; });
}

std::string Left(const std::string& text, size_t width) { return text + Padding(text, width); }

std::string Right(const std::string& text, size_t width) { return Padding(text, width) + text; }

std::string Shortened(std::string text, size_t width) {
  if (Columns(text) <= width) return text;
  while (Columns(text) > width - 3 || (text.back() & 0xc0) == 0xc0) text.pop_back();
  return text + "...";
}

void Page::Line(std::string text) {
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<uint8_t>(text[i]);
    const bool is_c1 =
        byte == 0xc2 && i + 1 < text.size() && static_cast<uint8_t>(text[i + 1]) < 0xa0;
    if (byte < 0x20 || byte == 0x7f || is_c1) text.replace(i, is_c1 ? 2 : 1, "?");
  }
  text.erase(text.find_last_not_of(' ') + 1);
  absl::StrAppend(&text_, text, "\n");
}

void Page::Wrapped(std::string start, const std::string& text) {
  const size_t indent = Columns(start);
  for (const std::string& word : std::vector<std::string>(absl::StrSplit(text, ' '))) {
    if (Columns(start) > indent && Columns(start) + Columns(word) > kWidth) {
      Line(std::exchange(start, std::string(indent, ' ')));
    }
    absl::StrAppend(&start, word, " ");
  }
  Line(start);
}

std::string Page::Take() {
  while (text_.ends_with("\n\n")) text_.pop_back();
  return std::move(text_);
}

}  // namespace vramtrace::report
