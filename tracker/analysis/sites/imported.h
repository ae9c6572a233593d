// What one of PyTorch's own snapshots tells, beyond the findings and totals that any report has.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tracker/analysis/result/pressure.h"

namespace vramtrace::analysis {

// Times are microseconds since the trace began, or count its events if it has no clock.
struct ImportedTimeline {
  // One of some equal stretches of time.
  struct Point {
    uint64_t time = 0;  // Its start.
    uint64_t least = 0;
    uint64_t most = 0;
    uint64_t reserved = 0;  // At most.
  };
  uint64_t events = 0;
  uint64_t duration = 0;
  uint64_t start_bytes = 0;  // Allocated before its first event.
  uint64_t peak_bytes = 0;
  uint64_t peak_time = 0;
  uint64_t peak_reserved = 0;
  std::vector<Site> peak_sites;  // The largest. A frame is empty for blocks with no stack.
  std::vector<Point> points;
};

struct ImportedChange {
  uint64_t allocated_before = 0;
  uint64_t reserved_before = 0;
  uint64_t released = 0;  // By the sites that hold less than they did.
};

struct ImportedDevice {
  format::Device device = 0;
  uint64_t segments = 0;
  uint64_t blocks = 0;
  uint64_t requested = 0;  // The allocated blocks, before they were rounded up.
  // With the allocated bytes, these four add up to the reserved.
  uint64_t pending_free = 0;  // Freed, but another stream may still use it.
  uint64_t cache = 0;         // Free segments and pages.
  uint64_t fragmentation = 0;
  uint64_t private_pools = 0;  // What is free in those of CUDA graphs and MemPools.
  uint64_t largest_free = 0;
  bool is_expandable = false;
  std::vector<Pin> pins;
  uint64_t without_stack = 0;  // Of the findings' bytes.
  // The innermost of the user's lines that all the other findings' blocks were made under.
  std::optional<SourceFrame> common_frame;
  std::optional<ImportedTimeline> timeline;
  std::optional<ImportedChange> change;  // In a diff.
};

struct Imported {
  bool has_clock = false;
  std::string allocator_settings;       // PYTORCH_CUDA_ALLOC_CONF.
  std::vector<ImportedDevice> devices;  // In step with the result's.
};

}  // namespace vramtrace::analysis
