// Lines of text for a terminal.
#pragma once

#include <string>

namespace vramtrace::report {

inline constexpr size_t kWidth = 100;

size_t Columns(const std::string& text);
std::string Left(const std::string& text, size_t width);
std::string Right(const std::string& text, size_t width);
std::string Shortened(std::string text, size_t width);

class Page {
 public:
  explicit Page(bool in_full) : in_full_(in_full) {}

  bool in_full() const { return in_full_; }
  size_t size() const { return text_.size(); }

  // Names come from the program, so control characters are replaced: they could steer the terminal.
  void Line(std::string text = "");
  // Later lines are indented as far as `start` is long.
  void Wrapped(std::string start, const std::string& text);
  std::string Take();

 private:
  bool in_full_;
  std::string text_;
};

}  // namespace vramtrace::report
