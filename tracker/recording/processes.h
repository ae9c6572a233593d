// Reads the logs of a run's folder.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tracker/analysis/result.h"
#include "tracker/format/reader.h"
#include "tracker/recording/parallel.h"

namespace vramtrace::recording {

struct ProcessFolder {
  std::filesystem::path path;
  format::LogSummary log;
  bool is_rank = false;
  analysis::Life life = analysis::Life::kExited;
  std::optional<format::Snapshot> last_state;  // If its log has no end.
  bool is_log_full = false;
  std::string failure;  // Why the tracker stopped, if it did.
};

struct Listing {
  std::vector<ProcessFolder> processes;  // Those that matter.
  std::vector<analysis::Unreadable> unreadable;
};

struct ListOptions {
  std::optional<int32_t> rank;  // Only this one's processes.
  bool with_last_states = true;
  Progress* progress = nullptr;
};

// The folders in `path` that have a log, or `path` itself if it has one.
absl::StatusOr<std::vector<std::filesystem::path>> ProcessFolders(
    const std::filesystem::path& path);

absl::StatusOr<Listing> ListProcesses(const std::filesystem::path& path,
                                      const ListOptions& options);

}  // namespace vramtrace::recording
