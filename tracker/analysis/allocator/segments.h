// The caching allocator's segments, and the tensors that lie in each.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tracker/common/format/records.h"

namespace vramtrace::analysis {

struct Segment {
  const format::Block* block;
  std::vector<const format::Block*> tensors;  // In order of address.

  uint64_t BytesOf(const format::Block& tensor) const;  // Its part in this segment.
  uint64_t FreeBytes() const;
};

// Under expandable_segments each mapped page is a segment, and a tensor may lie across many.
std::vector<Segment> SegmentsOf(std::span<const format::Block> blocks);

// Whether empty_cache() leaves the segment alone because a CUDA graph may use it.
bool IsInGraphPool(const format::Block& segment, std::span<const format::Pool> pools);

}  // namespace vramtrace::analysis
