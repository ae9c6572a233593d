// What a process's snapshots can tell in place of its log. Each has the process and its folds so
// far.
#pragma once

#include <filesystem>
#include <optional>

#include "absl/status/statusor.h"
#include "tracker/read/records/reader.h"

namespace vramtrace::run {

bool HasSnapshots(const std::filesystem::path& folder);

// From the log, or else from a snapshot. The error is the log's.
absl::StatusOr<format::Process> IdentifyProcess(const std::filesystem::path& folder);

// Adds the folds that have ended since the log stopped. A fold's snapshot is in place a moment
// before the log says so, and a lost machine may take much more of the log with it.
void RecoverFolds(const std::filesystem::path& folder, format::LogSummary& log);

// Adds the failed allocations that have a snapshot, and that a cut log lacks.
void RecoverOoms(const std::filesystem::path& folder, format::LogSummary& log);

// The latest whole snapshot that was asked for, if it was taken at `time` or later, or else "".
std::filesystem::path LatestRequested(const std::filesystem::path& folder,
                                      const format::Process& process, uint64_t time);

struct Salvage {
  format::LogSummary log;
  std::filesystem::path requested;  // The latest snapshot that was asked for, if any.
};

// For a log that cannot be read. Nothing if no snapshot is whole.
std::optional<Salvage> SalvageProcess(const std::filesystem::path& folder,
                                      const format::Process& process);

}  // namespace vramtrace::run
