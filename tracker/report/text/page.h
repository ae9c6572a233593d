// Lines of text for a terminal.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tracker/analysis/result/verdict.h"

namespace vramtrace::report {

inline constexpr size_t kWidth = 100;

size_t Columns(const std::string& text);
std::string Left(const std::string& text, size_t width);
std::string Right(const std::string& text, size_t width);
std::string Shortened(std::string text, size_t width);

// Such as "+2.0 MiB", and "3 ranks".
std::string Signed(int64_t bytes);
std::string Count(size_t count, const char* noun);

// Most rows are an indented label, a figure that is set to the right, and then some text.
inline constexpr size_t kLabelWidth = 16;
inline constexpr size_t kTextColumn = kLabelWidth + 13;
inline constexpr size_t kShortLabelWidth = 14;
std::string Label(const std::string& label, size_t width = kLabelWidth);
std::string Figure(const std::string& label, const std::string& figure, size_t width = kLabelWidth);
std::string Sized(const std::string& label, int64_t bytes, size_t width = kLabelWidth);

// Colour only stresses what the words already say.
enum class Style : uint8_t { kPlain, kHeading, kFaint, kGood, kWarning, kBad };

Style StyleOf(analysis::Verdict verdict);

class Page {
 public:
  explicit Page(bool in_full, bool has_colour = false)
      : in_full_(in_full), has_colour_(has_colour) {}

  bool in_full() const { return in_full_; }
  size_t size() const { return lines_.size(); }  // In lines.

  // Names come from the program, so control characters are replaced: they could steer the terminal.
  void Line(std::string text = "", Style style = Style::kPlain);
  // Later lines are indented as far as `start` is long.
  void Wrapped(std::string start, const std::string& text, Style style = Style::kPlain,
               size_t width = kWidth);
  // The first row is the heading. The first column is set to the left, and the others to the right.
  void Table(const std::vector<std::vector<std::string>>& rows);
  // Styles the first `words` in the line that the last Line or Wrapped began with, if it has them.
  void Mark(const std::string& words, Style style);

  // Longer lines are cut, and later ones left out.
  std::string Take(size_t most_columns = SIZE_MAX, size_t most_lines = SIZE_MAX);

 private:
  struct Styled {
    std::string text;
    Style style = Style::kPlain;
    std::string marked;
    Style marked_style = Style::kPlain;
  };

  bool in_full_;
  bool has_colour_;
  std::vector<Styled> lines_;
  size_t last_ = 0;
};

}  // namespace vramtrace::report
