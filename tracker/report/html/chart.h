// A trace, boiled down to what a page can draw. Its size does not depend on the number of events.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tracker/analysis/allocator/segment_map.h"
#include "tracker/analysis/sites/block_groups.h"
#include "tracker/report/html/series.h"

namespace vramtrace::html {

// A time whose state is kept exactly. One with a label gets a map of segments.
struct Mark {
  uint64_t time = 0;
  std::string label;
};

// One stripe of the chart. Stripes are stacked by either name.
struct Band {
  std::string standing;  // A verdict, or "older" or "working" for blocks with none.
  std::string owner;     // Empty for all the smaller ones.
};

struct DeviceChart {
  // The keys of `outline` begin with these two, and then come the bands.
  static constexpr uint32_t kReserved =
      0;  // Segments and other allocators' blocks, if it has segments.
  static constexpr uint32_t kThinned = 1;  // What only samples tell of, at its highest.
  static constexpr uint32_t kFirstBand = 2;

  format::Device device = 0;
  analysis::DeviceGroups grouped;
  std::vector<Band> bands;
  Series outline;  // It has few keys, and so many more moments than `detail`.
  Series detail;   // By group.
  std::vector<analysis::SegmentMap> maps;
};

std::string StandingOf(const analysis::BlockGroup& group);

// How many groups a chart has that may take this share of a page.
size_t MostGroups(double share);

absl::StatusOr<std::vector<DeviceChart>> Chart(trace::Trace& trace,
                                               const analysis::FindingsByBlock& findings,
                                               std::vector<Mark> marks, double share,
                                               analysis::CallTree& tree);

}  // namespace vramtrace::html
