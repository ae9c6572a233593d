// What the reader of PyTorch's snapshots refuses. docs/pytorch.md states these limits.
#pragma once

#include <cstdint>
#include <stdexcept>

namespace vramtrace::torch_snapshot {

inline constexpr uint64_t kMostBytes = uint64_t{32} << 30;  // After gunzip.
inline constexpr uint64_t kMostMemory = uint64_t{8} << 30;  // For the values that are kept.
inline constexpr uint64_t kMostExpansion = 500;  // By gzip. Deflate can reach about 1,030.
inline constexpr uint64_t kMostDepth = 200;
inline constexpr uint64_t kMostItems = 50'000'000;  // In one list.
inline constexpr uint64_t kMostLoose = 1'000'000;   // Values in no list or dict.
inline constexpr uint64_t kMostRepeats = 1'000'000;
inline constexpr uint64_t kMostKept = uint64_t{8} << 30;  // Of frames, segments, blocks and events.
inline constexpr uint64_t kMostDevices = 256;
inline constexpr uint64_t kLongestToken = 16 << 20;  // In JSON, whose parser holds it whole.

// These shorten, and refuse nothing.
inline constexpr uint64_t kLongestText = 1024;
inline constexpr uint64_t kMostFrames = 512;
inline constexpr uint64_t kMostStackText = 64 << 10;  // Each finding has its own copy.

// Why a file cannot be read, as the rest of a sentence about it. It never leaves this module.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace vramtrace::torch_snapshot
