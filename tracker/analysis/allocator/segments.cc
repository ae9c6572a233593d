#include "tracker/analysis/allocator/segments.h"

#include <algorithm>

namespace vramtrace::analysis {

using format::Block;

uint64_t Segment::BytesOf(const Block& tensor) const {
  return std::min(tensor.address + tensor.size, block->address + block->size) -
         std::max(tensor.address, block->address);
}

uint64_t Segment::FreeBytes() const {
  uint64_t free = block->size;
  for (const Block* tensor : tensors) free -= std::min(free, BytesOf(*tensor));
  return free;
}

std::vector<Segment> SegmentsOf(std::span<const Block> blocks) {
  std::vector<Segment> segments;
  std::vector<const Block*> tensors;
  for (const Block& block : blocks) {
    if (block.is_segment) segments.push_back({&block});
    if (block.kind == format::BlockKind::kTensor && block.device >= 0) tensors.push_back(&block);
  }
  std::sort(segments.begin(), segments.end(),
            [](auto& a, auto& b) { return a.block->address < b.block->address; });
  std::sort(tensors.begin(), tensors.end(),
            [](auto* a, auto* b) { return a->address < b->address; });
  for (const Block* tensor : tensors) {
    auto segment = std::partition_point(segments.begin(), segments.end(), [&](const Segment& s) {
      return s.block->address + s.block->size <= tensor->address;
    });
    for (; segment != segments.end() && segment->block->address < tensor->address + tensor->size;
         ++segment) {
      segment->tensors.push_back(tensor);
    }
  }
  return segments;
}

bool IsInGraphPool(const Block& segment, std::span<const format::Pool> pools) {
  return std::any_of(pools.begin(), pools.end(), [&](const format::Pool& pool) {
    return pool.id == segment.pool && pool.kind == format::PoolKind::kGraph;
  });
}

}  // namespace vramtrace::analysis
