// One call of a stack, with its names.
#pragma once

#include <cstdint>
#include <string>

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

}  // namespace vramtrace::symbols
