// Takes snapshots of the test's own process, and matches what is in them.
#pragma once

#include <gmock/gmock.h>

#include <cstdint>
#include <optional>
#include <ostream>

#include "tracker/common/format/snapshot.h"

namespace vramtrace::format {
void PrintTo(const Block& block, std::ostream* out);
}  // namespace vramtrace::format

namespace vramtrace::test {

inline constexpr size_t kMiB = 1 << 20;

// What main returns to have CTest report a skip.
inline constexpr int kSkipped = 77;

// Throws if it cannot be written or read back.
format::Snapshot Now();

// The live block there. A tensor comes before its segment.
std::optional<format::Block> BlockAt(uint64_t address);
inline std::optional<format::Block> BlockAt(const void* address) {
  return BlockAt(reinterpret_cast<uintptr_t>(address));
}

// The live pool of the block there, which must exist.
std::optional<format::Pool> PoolOfBlockAt(uint64_t address);

// Whether a note of the recording has `text` in it.
bool HasNote(const std::string& text);

testing::Matcher<std::optional<format::Block>> IsBlock(format::BlockKind kind, uint64_t size,
                                                       format::Device device = 0);

}  // namespace vramtrace::test
