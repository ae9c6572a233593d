// The sizes that PyTorch's caching allocator goes by, from c10/cuda/CUDACachingAllocator.cpp.
#pragma once

#include <cstdint>

namespace vramtrace::torch_snapshot {

inline constexpr uint64_t kBlockUnit = 512;
// Blocks up to this size have segments of their own. No remainder so small is split off a larger
// one.
inline constexpr uint64_t kLargestSmall = 1 << 20;
// Blocks under this size share segments of kSharedSegment, which is also a large expandable page.
inline constexpr uint64_t kLargestShared = 10 << 20;
inline constexpr uint64_t kSharedSegment = 20 << 20;

}  // namespace vramtrace::torch_snapshot
