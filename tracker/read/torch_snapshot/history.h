// The life of every block and segment that a snapshot knows of. Its trace is a ring buffer that may
// begin at any point, so the state at its start is worked back from the segments at its end.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tracker/common/format/pressure.h"
#include "tracker/read/torch_snapshot/snapshot.h"

namespace vramtrace::torch_snapshot {

struct Life {
  uint64_t address = 0;
  uint64_t size = 0;
  uint64_t time = 0;  // 0 if it is older than the trace.
  uint32_t id = 0;    // Rises with time, over all devices.
  uint32_t stack = 0;
  int16_t device = 0;
  uint16_t pool = 0;
  format::Role role = format::Role::kUnknown;
  bool is_segment = false;
  bool is_expandable = false;
  bool is_live = true;  // At the end.

  format::Block ToBlock() const;
};

struct Step {
  enum Kind : uint8_t { kBegin, kEnd, kOom };
  uint64_t time = 0;
  uint32_t index = 0;  // Of a life, or of a failure.
  Kind kind = kBegin;
};

// Events have times from 1 on: in microseconds, or without a clock their own numbers.
struct History {
  std::vector<Life> lives;
  std::vector<Step> steps;  // In order. They leave exactly the snapshot's blocks live.
  std::vector<format::Oom> ooms;
  uint64_t start_time = 0;  // Of time 0, since the Unix epoch.
  uint64_t end_time = 0;
  bool has_clock = false;
  std::vector<std::string> notes;
};

History Reconstruct(const Snapshot& snapshot);

}  // namespace vramtrace::torch_snapshot
