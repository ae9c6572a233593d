// One call of a stack, with its names.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace vramtrace::symbols {

// Each field is empty, or 0, if it is not known.
struct SourceFrame {
  std::string function;
  std::string file;
  uint32_t line = 0;
  std::string module;  // The binary, for a native frame.
  std::string source;  // The line's text.
  bool is_python = false;
  bool is_user = false;  // The user's code, and not a library's.
};

// The frame that a stack is attributed to: the innermost of the user's, or else the best there is.
const SourceFrame& SiteAmong(const std::vector<SourceFrame>& frames);

// Such as "train.py:8". Without a file, it is the binary's name.
std::string PlaceOf(const SourceFrame& frame);
// The same, but a function's name comes before the binary's.
std::string PlaceOrFunctionOf(const SourceFrame& frame);

}  // namespace vramtrace::symbols
