// How the driver rounds what is asked of it.
#pragma once

#include <cstdint>

namespace vramtrace::format {

inline constexpr uint64_t kDriverPage = 2 << 20;

constexpr uint64_t RoundUp(uint64_t size, uint64_t unit) {
  return size > UINT64_MAX - unit ? size : (size + unit - 1) / unit * unit;
}

// Small allocations share a page.
constexpr uint64_t RoundedByDriver(uint64_t size) {
  return size <= kDriverPage / 2 ? size : RoundUp(size, kDriverPage);
}

}  // namespace vramtrace::format
