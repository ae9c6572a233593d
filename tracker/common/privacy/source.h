// Masks the literals and comments of source code that is to be quoted. See docs/privacy.md.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace vramtrace::privacy {

enum class Language : uint8_t { kPython, kCpp };  // kCpp serves for C and CUDA too.

Language LanguageOf(std::string_view file);

// `source` is a file from its start. Every line keeps its number, and its part of a literal that
// spans lines becomes a whole literal, so that the line can be read alone.
std::string MaskSource(std::string_view source, Language language);

// For a line whose file is not at hand. A second masking changes nothing.
std::string MaskLine(std::string_view line, Language language);

}  // namespace vramtrace::privacy
