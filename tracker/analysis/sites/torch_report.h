// Reports on PyTorch's snapshots. They have no holder graph, so nothing gets a verdict.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "tracker/analysis/result/result.h"

namespace vramtrace::torch_snapshot {
class SnapshotTrace;
}

namespace vramtrace::analysis {

ProcessResult AnalyzeTorchSnapshot(torch_snapshot::SnapshotTrace& trace);

// What each site holds in `after` beyond what it held in `before`.
ProcessResult CompareTorchSnapshots(torch_snapshot::SnapshotTrace& before,
                                    torch_snapshot::SnapshotTrace& after);

absl::StatusOr<Result> ReportTorchFile(const std::string& path);
absl::StatusOr<Result> DiffTorchFiles(const std::string& before, const std::string& after);

}  // namespace vramtrace::analysis
