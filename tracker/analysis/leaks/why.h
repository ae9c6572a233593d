// What holds one Python object, and what else holds its tensors' memory.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tracker/analysis/result/finding.h"
#include "tracker/common/format/snapshot.h"

namespace vramtrace::analysis {

struct Why {
  // Its holders are those of the object, and then those of its memory. `what` is the object.
  Finding finding;
  size_t object_holders = 0;
  bool has_more = false;  // There are more holders than are listed.
};

// `object` and `blocks` are nodes. The references of the call that asks do not count.
Why FindWhy(const format::Snapshot& snapshot, uint32_t object, const std::vector<uint32_t>& blocks);

}  // namespace vramtrace::analysis
