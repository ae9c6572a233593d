// What stands in for the events of a log that has been thinned.
#pragma once

#include <cstdint>
#include <vector>

#include "tracker/common/format/records.h"

namespace vramtrace::format {

// Each device's live bytes at `time`, and its peak since the sample before.
struct Sample {
  uint64_t time = 0;
  std::vector<Usage> usage;
  VRAMTRACE_RECORD(19, time, usage)
};

// Follows Process in a log that was written anew. After it comes all that still held then.
struct Thinned {
  uint64_t time = 0;
  uint64_t end_block = 0;
  uint32_t ooms = 0;     // The last id so far. Only the failures that had a snapshot follow.
  uint32_t retries = 0;  // How many of those ids were retries.
  VRAMTRACE_RECORD(22, time, end_block, ooms, retries)
};

}  // namespace vramtrace::format
