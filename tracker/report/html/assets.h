// The files of tools/viewer and the charting library, as Embed.cmake joins them.
#pragma once

#include <string_view>

namespace vramtrace::html {

struct Asset {
  std::string_view text;
  std::string_view sha256;  // In hexadecimal.
};

extern const Asset kPage;
extern const Asset kStyle;
extern const Asset kLibrary;
extern const Asset kScript;

}  // namespace vramtrace::html
