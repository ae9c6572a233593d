// Reads the logs of a run's folder.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tracker/common/format/snapshot.h"
#include "tracker/read/records/reader.h"
#include "tracker/read/run/parallel.h"
#include "tracker/read/run/process_state.h"

namespace vramtrace::run {

struct ProcessFolder {
  std::filesystem::path path;
  format::LogSummary log;
  bool is_rank = false;
  ProcessState state = ProcessState::kExited;
  std::optional<format::Snapshot> last_state;  // If its log has no end.
  absl::Status log_error;  // If the log cannot be read, `log` is what the snapshots know.
  std::string failure;     // Why the tracker stopped, if it did.
  // Stands in for a log that is cut or unreadable, where no fold has ended.
  std::filesystem::path requested_snapshot;
};

struct Listing {
  std::vector<ProcessFolder> processes;  // Those that matter.
  std::vector<Unreadable> unreadable;
};

struct ListOptions {
  std::optional<int32_t> rank;  // Only this one's processes.
  bool with_last_states = true;
  bool needs_logs = false;  // Snapshots cannot stand in for one that is unreadable.
  Progress* progress = nullptr;
};

// It has a log, or has lost it and still has snapshots.
bool IsProcessFolder(const std::filesystem::path& path);

// Those in `path`, or `path` itself if it is one.
absl::StatusOr<std::vector<std::filesystem::path>> ProcessFolders(
    const std::filesystem::path& path);

absl::StatusOr<Listing> ListProcesses(const std::filesystem::path& path,
                                      const ListOptions& options);

}  // namespace vramtrace::run
