// What a process held where its log stops. A log has no holders, so there are no verdicts here.
#pragma once

#include <string>
#include <vector>

#include "tracker/analysis/result/finding.h"
#include "tracker/read/run/process_state.h"

namespace vramtrace::analysis {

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
  SourceFrame site;   // For an owner, that of most of its bytes.
  BytesByRole roles = {};
};

struct LiveAtEnd {
  run::ProcessState state = run::ProcessState::kUnknown;
  uint64_t time = 0;
  std::string failure;  // Why the tracker stopped, if it did.
  std::vector<format::Fold> open_folds;
  std::vector<LiveDevice> devices;  // The cards come first, here and below.
  std::vector<LiveGroup> owners;    // The largest. Blocks with no owner are grouped by site.
  std::vector<LiveGroup> sites;     // The largest.
};

}  // namespace vramtrace::analysis
