#include "tracker/report/text/page.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "tracker/common/base/size.h"
#include "tracker/report/text/printable.h"

namespace vramtrace::report {
namespace {

std::string Padding(const std::string& text, size_t width) {
  return std::string(width - std::min(width, Columns(text)), ' ');
}

std::string Painted(const std::string& text, Style style) {
  constexpr std::array<const char*, 6> kCodes = {"", "1", "2", "32", "1;33", "1;31"};
  if (style == Style::kPlain || text.empty()) return text;
  return absl::StrCat("\x1b[", kCodes[static_cast<size_t>(style)], "m", text, "\x1b[0m");
}

}  // namespace

size_t Columns(const std::string& text) {
  return std::count_if(text.begin(), text.end(), [](char c) { return (c & 0xc0) != 0x80; });
}

std::string Left(const std::string& text, size_t width) { return text + Padding(text, width); }

std::string Right(const std::string& text, size_t width) { return Padding(text, width) + text; }

std::string Shortened(std::string text, size_t width) {
  if (Columns(text) <= width) return text;
  const std::string dots(std::min<size_t>(width, 3), '.');
  size_t end = 0;
  for (size_t columns = 0; end < text.size(); ++end) {
    if ((text[end] & 0xc0) != 0x80 && columns++ == width - dots.size()) break;
  }
  return text.substr(0, end) + dots;
}

std::string Signed(int64_t bytes) { return (bytes > 0 ? "+" : "") + FormatSize(bytes); }

std::string Count(size_t count, const char* noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::string Label(const std::string& label, size_t width) { return Left("  " + label, width); }

std::string Figure(const std::string& label, const std::string& figure, size_t width) {
  return Label(label, width) + Right(figure, 10) + "   ";
}

std::string Sized(const std::string& label, int64_t bytes, size_t width) {
  return Figure(label, FormatSize(bytes), width);
}

Style StyleOf(analysis::Verdict verdict) {
  if (verdict == analysis::Verdict::kLibrary) return Style::kPlain;
  return verdict == analysis::Verdict::kLeaked || verdict == analysis::Verdict::kRetained
             ? Style::kBad
             : Style::kWarning;
}

void Page::Line(std::string text, Style style) {
  text = Printable(text);
  text.erase(text.find_last_not_of(' ') + 1);
  last_ = lines_.size();
  lines_.push_back({std::move(text), style});
}

void Page::Wrapped(std::string start, const std::string& text, Style style, size_t width) {
  const size_t indent = Columns(start);
  const size_t first = lines_.size();
  for (const std::string& word : std::vector<std::string>(absl::StrSplit(text, ' '))) {
    if (Columns(start) > indent && Columns(start) + Columns(word) > width) {
      Line(std::exchange(start, std::string(indent, ' ')), style);
    }
    absl::StrAppend(&start, word, " ");
  }
  Line(start, style);
  last_ = first;
}

void Page::Table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths;
  for (const std::vector<std::string>& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Columns(row[i]));
  }
  for (const std::vector<std::string>& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i)
      line += i == 0 ? "  " + Left(row[i], widths[i]) : Right(row[i], widths[i] + 3);
    Line(line, &row == &rows.front() ? Style::kFaint : Style::kPlain);
  }
}

void Page::Mark(const std::string& words, Style style) {
  if (lines_.empty() || style == Style::kPlain) return;
  lines_[last_].marked = words;
  lines_[last_].marked_style = style;
}

std::string Page::Take(size_t most_columns, size_t most_lines) {
  lines_.resize(std::min(lines_.size(), most_lines));
  while (lines_.size() > 1 && lines_.back().text.empty()) lines_.pop_back();
  std::string all;
  for (Styled& line : std::exchange(lines_, {})) {
    const std::string text = Shortened(std::move(line.text), most_columns);
    const size_t at = line.marked.empty() ? std::string::npos : text.find(line.marked);
    if (!has_colour_) {
      all += text;
    } else if (at == std::string::npos) {
      all += Painted(text, line.style);
    } else {
      absl::StrAppend(&all, Painted(text.substr(0, at), line.style),
                      Painted(line.marked, line.marked_style),
                      Painted(text.substr(at + line.marked.size()), line.style));
    }
    all += '\n';
  }
  return all;
}

}  // namespace vramtrace::report
