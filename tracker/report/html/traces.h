// Finds the events behind one process's result, and charts them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tracker/report/html/chart.h"
#include "tracker/report/html/html.h"

namespace vramtrace::html {

using GroupsByDevice = std::map<format::Device, analysis::DeviceGroups>;

// It points into the result.
struct Charts {
  trace::Outline outline;
  analysis::CallTree tree;
  std::vector<DeviceChart> devices;
  std::vector<Mark> snapshots;  // Those that the user named, if the events go on.
  std::vector<trace::Annotation> annotations;
  GroupsByDevice before;  // These two are what was live on each side of a diff.
  GroupsByDevice after;
  std::vector<std::string> gaps;
};

// `share` is how much of the page they may take.
absl::StatusOr<Charts> ChartProcess(const analysis::ProcessResult& process, const Sources& sources,
                                    double share);

}  // namespace vramtrace::html
