#pragma once

#include <string_view>

namespace vramtrace::gate {

// Whether some stretch of `text` that splits no word fits `pattern`. So "Net" is not in "ResNet",
// nor "train.py:8" in "train.py:81". Only * and ? are special, since holders are full of brackets.
bool HasPattern(std::string_view text, std::string_view pattern);

}  // namespace vramtrace::gate
