// Checksum() of chunk.h, for a caller that cannot afford the call.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

namespace vramtrace::format {

// One step of CRC-32C. In assembly, so that the caller need not be compiled for SSE 4.2.
inline uint64_t Crc(uint64_t state, uint64_t word) {
  asm("crc32q %1, %0" : "+r"(state) : "rm"(word));
  return state;
}

inline uint32_t ChecksumInline(std::string_view bytes, uint32_t crc) {
  uint64_t state = ~crc;
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    uint64_t word = 0;
    std::memcpy(&word, bytes.data(), 8);
    state = Crc(state, word);
  }
  for (const char byte : bytes) asm("crc32b %1, %k0" : "+r"(state) : "r"(byte));
  return ~static_cast<uint32_t>(state);
}

}  // namespace vramtrace::format
