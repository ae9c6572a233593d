// What a process held where its log stops. A log has no holders, so there are no verdicts here.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tracker/analysis/leaks/finding.h"

namespace vramtrace::format {
struct Snapshot;
}

namespace vramtrace::analysis {

enum class Life : uint8_t {
  kExited,
  kKilled,  // Or it crashed, or called _exit or exec: it is gone, and its log has no end.
  kRunning,
  kUnknown,  // Its log has no end, and it is on another host.
  kStopped,  // The tracker failed, and the process went on without it.
};

struct LiveBytes {
  format::Device device = 0;
  uint64_t bytes = 0;
  size_t blocks = 0;
  uint64_t new_bytes = 0;  // Of those, allocated since the last finished fold.
};

struct LiveDevice : LiveBytes {
  uint64_t reserved = 0;  // In the caching allocator's segments.
};

// The blocks of one model or library, or from one site.
struct LiveGroup : LiveBytes {
  std::string owner;  // For a site, that of most of its bytes. May be empty.
  Frame site;         // For an owner, that of most of its bytes.
  BytesByRole roles = {};
};

struct Ending {
  Life life = Life::kUnknown;
  uint64_t time = 0;
  bool is_stale = false;  // The log filled up, and this is as it did.
  std::string failure;    // Why the tracker stopped, if it did.
  std::vector<format::Fold> open_folds;
  std::vector<LiveDevice> devices;  // The cards come first, here and below.
  std::vector<LiveGroup> owners;    // The largest. Blocks with no owner are grouped by site.
  std::vector<LiveGroup> sites;     // The largest.
};

// `snapshot` is made from a log. It leaves `life`, `is_stale` and `failure` to the caller.
Ending SummarizeLive(const format::Snapshot& snapshot);

}  // namespace vramtrace::analysis
