// Hashing of words, for tables and for telling stacks apart.
#pragma once

#include <cstdint>

namespace vramtrace {

// 2^64 over the golden ratio. Multiplying by it spreads a word's low bits over the high ones.
inline constexpr uint64_t kHashMultiplier = 0x9e3779b97f4a7c15;

// Adds `word` to `hash`. It is strong enough that stacks are told apart by their hash alone.
inline uint64_t Mix(uint64_t hash, uint64_t word) {
  const __uint128_t product = __uint128_t{hash ^ word} * kHashMultiplier;
  return static_cast<uint64_t>(product) + static_cast<uint64_t>(product >> 64) + word;
}

}  // namespace vramtrace
