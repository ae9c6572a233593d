// Finds and loads what a run recorded, and hands it to the analysis. A snapshot that has no names
// yet gets them from the binaries, and is saved with them if it can be.
#pragma once

#include <filesystem>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tracker/analysis/pipeline/processes.h"
#include "tracker/analysis/pipeline/result.h"
#include "tracker/common/format/snapshot.h"
#include "tracker/read/symbols/resolver.h"

namespace vramtrace::recording {

// A file itself, or the snapshot of the last fold of a folder's one process.
absl::StatusOr<std::filesystem::path> ChooseSnapshot(const std::filesystem::path& path);

class Reader {
 public:
  explicit Reader(const ListOptions& options = {}) : options_(options) {}

  // `path` is a run's folder, one process's folder, or a snapshot. A process that cannot be read is
  // an error only if no other can.
  absl::StatusOr<analysis::Result> Report(const std::string& path);

  // Each is a snapshot, or a folder that stands for its last fold's.
  absl::StatusOr<analysis::Result> Diff(const std::string& before, const std::string& after);

  // One snapshot, with its names.
  absl::StatusOr<format::Snapshot> Load(const std::string& path);

  // Gives names to one that is in no file.
  void Resolve(format::Snapshot& snapshot);

  // Names every snapshot of these processes, so that it can be read anywhere. It passes over files
  // that cannot be read, which Report will speak of if it needs them.
  void NameAll(const std::vector<std::filesystem::path>& process_folders);

 private:
  absl::StatusOr<analysis::ProcessResult> ReportSnapshot(const std::string& path);
  // These two give what is whole where a snapshot is cut short, or else `cut`.
  absl::StatusOr<analysis::ProcessResult> ReportEarlierFold(const ProcessFolder& process,
                                                            const format::Fold& last,
                                                            const absl::Status& cut);
  absl::StatusOr<analysis::Result> ReportCutSnapshot(const std::string& path,
                                                     const absl::Status& cut);
  absl::StatusOr<analysis::ProcessResult> ReportProcess(ProcessFolder& process);
  absl::StatusOr<analysis::Result> ReportFolder(const std::string& path);
  // These two bring in an earlier snapshot, where the program has since let go of what grew.
  absl::Status Reconsider(const format::Snapshot& last, const format::Snapshot* previous,
                          analysis::ProcessResult& result);
  absl::Status AddGrowthOfSteps(analysis::ProcessResult& result);

  ListOptions options_;
  std::mutex resolver_mutex_;  // A folder's processes are reported on side by side.
  symbols::Resolver resolver_;
};

}  // namespace vramtrace::recording
