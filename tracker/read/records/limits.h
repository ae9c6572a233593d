// What a reader refuses, however good the checksums are. Each is far above what a writer makes, and
// keeps the analysis from overflowing or from running out of memory. docs/format.md lists them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "tracker/common/format/snapshot.h"

namespace vramtrace::format {

inline constexpr uint32_t kMaxChunkBytes = 64 << 20;
inline constexpr uint64_t kMaxBlockBytes = uint64_t{1} << 48;
inline constexpr uint64_t kMaxLiveBytes = uint64_t{1} << 56;
inline constexpr uint32_t kMaxFrames = 4096;  // Of one kind, in one stack.

// An empty record takes two bytes on disk and up to 200 in memory, so a list of records is limited
// by the size of the record that it is in.
bool IsTooLong(uint8_t tag, size_t body_size);

// Each makes unknown any figure that no driver could have meant.
void Tame(Card& card);
void Tame(Oom& oom);
void Tame(Pool& pool);

// Tames its records. Returns the limit that it is past, as a phrase, or "".
std::string ApplyLimits(Snapshot& snapshot);

}  // namespace vramtrace::format
