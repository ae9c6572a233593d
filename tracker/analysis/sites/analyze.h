// Reports on PyTorch's snapshots. They have no holder graph, so nothing gets a verdict.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "tracker/analysis/result/result.h"

namespace vramtrace::torch_snapshot {
struct Snapshot;
}

namespace vramtrace::analysis {

ProcessResult AnalyzeTorchSnapshot(const torch_snapshot::Snapshot& snapshot);

// What each site holds in `after` beyond what it held in `before`.
ProcessResult CompareTorchSnapshots(const torch_snapshot::Snapshot& before,
                                    const torch_snapshot::Snapshot& after);

absl::StatusOr<Result> ReportTorchFile(const std::string& path);
absl::StatusOr<Result> DiffTorchFiles(const std::string& before, const std::string& after);

}  // namespace vramtrace::analysis
