// c10::Device, as the ABI passes it.
#pragma once

#include <cstdint>

namespace vramtrace::torch {

struct Device {
  static constexpr int8_t kCpu = 0;
  static constexpr int8_t kCuda = 1;
  int8_t type;
  int8_t index;
};

}  // namespace vramtrace::torch
