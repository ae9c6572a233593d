// Finds and loads what a run recorded, and hands it to the analysis. A snapshot that has no names
// yet gets them from the binaries, and is saved with them if it can be.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "tracker/analysis/result.h"
#include "tracker/format/snapshot.h"
#include "tracker/symbols/resolver.h"

namespace vramtrace::recording {

class Reader {
 public:
  // `path` is a run's folder, one process's folder, or a snapshot.
  absl::StatusOr<analysis::Result> Report(const std::string& path);

  // Each is a snapshot, or a folder that stands for its last fold's.
  absl::StatusOr<analysis::Result> Diff(const std::string& before, const std::string& after);

  // One snapshot, with its names.
  absl::StatusOr<format::Snapshot> Load(const std::string& path);

  // Names every snapshot in a run's folder, so that it can be read anywhere. It passes over files
  // that cannot be read, which Report will speak of if it needs them.
  void NameAll(const std::string& folder);

 private:
  absl::StatusOr<analysis::ProcessResult> ReportSnapshot(const std::string& path);
  absl::StatusOr<analysis::Result> ReportFolder(const std::string& path);
  // These two bring in an earlier snapshot, where the program has since let go of what grew.
  absl::Status Reconsider(const format::Snapshot& last, const format::Snapshot* previous,
                          analysis::ProcessResult& result);
  absl::Status AddGrowthOfSteps(analysis::ProcessResult& result);

  symbols::Resolver resolver_;
};

}  // namespace vramtrace::recording
