// Addresses as integers, which is how the shim handles the program's memory.
#pragma once

#include <cstdint>
#include <cstring>

#include "tracker/shim/arch/linux.h"

namespace vramtrace {

struct Range {
  uintptr_t begin = 0;
  uintptr_t end = 0;

  bool Contains(uintptr_t address) const { return address >= begin && address < end; }
};

constexpr uintptr_t RoundDownToPage(uintptr_t bytes) { return bytes & -arch::kPageBytes; }
constexpr uintptr_t RoundUpToPage(uintptr_t bytes) {
  return RoundDownToPage(bytes + arch::kPageBytes - 1);
}

template <class T>
uintptr_t AddressOf(T* pointer) {
  return reinterpret_cast<uintptr_t>(pointer);
}

// A plain read, for memory that is known to be mapped. See safe_read.h for the rest.
template <class T = uintptr_t>
T Load(uintptr_t address) {
  T value;
  // NOLINTNEXTLINE(bugprone-sizeof-expression): T may be a pointer.
  std::memcpy(&value, reinterpret_cast<const void*>(address), sizeof(T));
  return value;
}

}  // namespace vramtrace
