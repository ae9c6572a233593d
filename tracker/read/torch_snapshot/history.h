// When each block and segment of a snapshot was allocated and freed. Its trace is a ring buffer
// that may begin at any point, so the state at its start is worked back from the segments at its
// end.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tracker/common/format/pressure.h"
#include "tracker/read/torch_snapshot/snapshot.h"

namespace vramtrace::torch_snapshot {

struct Allocation {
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

  format::Block ToBlock() const;
};

struct Change {
  enum Kind : uint8_t { kAllocate, kFree, kOom };
  uint64_t time = 0;
  uint32_t index = 0;  // Of an allocation, or of a failure.
  Kind kind = kAllocate;
};

// Events have times from 1 on: in microseconds, or without a clock their own numbers.
struct History {
  std::vector<Allocation> allocations;
  std::vector<Change> changes;  // In order. They leave exactly the snapshot's blocks live.
  std::vector<format::Oom> ooms;
  uint64_t start_time = 0;  // Of time 0, since the Unix epoch.
  uint64_t end_time = 0;
  bool has_clock = false;
  std::vector<std::string> notes;
};

History Reconstruct(const Snapshot& snapshot);

}  // namespace vramtrace::torch_snapshot
