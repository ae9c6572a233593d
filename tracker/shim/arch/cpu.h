// Single instructions that the allocation path needs.
//
// This folder has all that the shim assumes of x86-64. A port keeps its names and gives them new
// definitions. It must also be little-endian, with 64-bit pointers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#ifndef __x86_64__
#error "tracker/shim/arch has no port to this processor"
#endif

namespace vramtrace::arch {

inline constexpr size_t kCacheLineBytes = 64;

// A counter that is far cheaper than the clock. Callers assume a few ticks to the nanosecond.
inline uint64_t Cycles() { return __builtin_ia32_rdtsc(); }

// Call in each turn of a spin loop.
inline void SpinHint() { __builtin_ia32_pause(); }

// Adds eight bytes to the state of a CRC-32C. In assembly, so that callers need no -msse4.2.
inline uint64_t CrcWord(uint64_t state, uint64_t word) {
  asm("crc32q %1, %0" : "+r"(state) : "rm"(word));
  return state;
}

// Equal to format::Checksum, but inline and in hardware.
inline uint32_t Checksum(std::string_view bytes, uint32_t crc) {
  uint64_t state = ~crc;
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    uint64_t word = 0;
    std::memcpy(&word, bytes.data(), 8);
    state = CrcWord(state, word);
  }
  for (const char byte : bytes) asm("crc32b %1, %k0" : "+r"(state) : "r"(byte));
  return ~static_cast<uint32_t>(state);
}

}  // namespace vramtrace::arch
