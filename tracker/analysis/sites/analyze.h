// Reports on PyTorch's snapshots. They have no holder graph, so nothing gets a verdict.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "tracker/analysis/result/result.h"

namespace vramtrace::torch_snapshot {

struct Snapshot;

analysis::ProcessResult Analyze(const Snapshot& snapshot);

// What each site holds in `after` beyond what it held in `before`.
analysis::ProcessResult AnalyzeDifference(const Snapshot& before, const Snapshot& after);

absl::StatusOr<analysis::Result> Report(const std::string& path);
absl::StatusOr<analysis::Result> Diff(const std::string& before, const std::string& after);

}  // namespace vramtrace::torch_snapshot
