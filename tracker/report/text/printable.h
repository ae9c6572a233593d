// Names come from the program, and must not steer the terminal that shows them.
#pragma once

#include <string>
#include <string_view>

namespace vramtrace::report {

// Valid UTF-8, with "?" for each control character, change of direction and stray byte.
std::string Printable(std::string_view text);

}  // namespace vramtrace::report
