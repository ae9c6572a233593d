// A device's segments at one moment: what lies where, and what keeps each from being returned.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "tracker/analysis/allocator/segments.h"

namespace vramtrace::analysis {

struct SegmentMap {
  // Neighbours that are too small to see are one piece, of the group of the largest.
  struct Piece {
    uint64_t offset = 0;
    uint64_t size = 0;
    uint32_t group = 0;
  };

  // Expandable segments' pages that adjoin are one of these.
  struct Segment {
    uint64_t address = 0;
    uint64_t size = 0;
    uint64_t free = 0;
    size_t blocks = 0;
    bool is_private = false;  // To a CUDA graph or a MemPool.
    uint32_t oldest = 0;      // The group of its oldest block, if it has any.
    std::vector<Piece> pieces;
  };

  // The partly free segments whose oldest block is of one group.
  struct Pin {
    uint32_t group = 0;
    uint64_t bytes = 0;  // Of those blocks.
    uint64_t free = 0;
    size_t segments = 0;
  };

  std::string label;
  uint64_t time = 0;
  std::vector<Segment> segments;  // The largest. The rest of the fields are of all.
  size_t count = 0;
  uint64_t reserved = 0;
  FreeSpace free;
  std::vector<Pin> pins;  // The most free bytes first.
};

// `blocks` are one device's live ones. It leaves the label and the time to the caller.
SegmentMap MapSegments(std::vector<format::Block> blocks, size_t most_segments,
                       const std::function<uint32_t(const format::Block&)>& group_of);

}  // namespace vramtrace::analysis
