#include "tracker/read/torch_snapshot/profile.h"

#include <utility>

namespace vramtrace::torch_snapshot {

void AdaptProfile(format::Device cpu, Snapshot& snapshot) {
  for (Device& device : snapshot.devices) {
    if (device.id == cpu) device.id = format::kCpu;
    device.is_profiled = true;
    for (const Segment& span : std::exchange(device.segments, {})) {
      for (const Block& block : span.blocks) {
        if (block.state == State::kAllocated)
          device.segments.push_back(
              {.address = block.address, .size = block.size, .blocks = {block}});
      }
    }
  }
  snapshot.notes.emplace_back(
      "This file was made from torch.profiler's record, which has tensors but not the allocator's "
      "segments. So the cache and fragmentation are not known, and a line is that of a function's "
      "`def`.");
}

}  // namespace vramtrace::torch_snapshot
