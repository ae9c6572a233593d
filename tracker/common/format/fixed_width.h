// LEB128 with leading zeros, which every reader takes as it takes the shortest form.
#pragma once

#include <cstdint>

namespace vramtrace::format {

// `number` must fit in 7 bits for each byte.
template <int kBytes>
constexpr uint64_t InBytes(uint64_t number) {
  static_assert(kBytes >= 2 && kBytes <= 8);
  // Each step moves the upper half of every group up, by adding a multiple of it.
  if constexpr (kBytes > 4) number += (number & 0x00fffffff0000000) * 15;
  number += (number & 0x0fffc0000fffc000) * 3;
  number += number & 0x3f803f803f803f80;
  return number | 0x8080808080808080 >> (72 - 8 * kBytes);
}

}  // namespace vramtrace::format
