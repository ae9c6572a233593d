// Encodes wide text as UTF-8, whatever the program's locale.
#pragma once

#include <cstdint>
#include <string>

namespace vramtrace {

inline void AppendUtf8(uint32_t point, std::string& text) {
  int rest = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  text += static_cast<char>(rest == 0 ? point : 0xff80 >> rest | point >> 6 * rest);
  while (rest-- > 0) text += static_cast<char>(0x80 | (point >> 6 * rest & 0x3f));
}

}  // namespace vramtrace
