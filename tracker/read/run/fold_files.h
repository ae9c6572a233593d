// Finds the snapshots of a process's folds.
#pragma once

#include <filesystem>
#include <vector>

#include "absl/status/statusor.h"
#include "tracker/common/format/records.h"
#include "tracker/read/run/processes.h"

namespace vramtrace::run {

// Those that have ended and have a snapshot, in the order that they ended.
std::vector<const format::Fold*> FoldsWithSnapshots(const std::vector<format::Fold>& folds);

// A name from a file must not lead out of its folder.
std::filesystem::path SnapshotOf(const std::filesystem::path& folder, const format::Fold& fold);

// Whether any were marked or found.
bool HasFolds(const ProcessFolder& process);

// A file itself, or the snapshot of the last fold of a folder's one process.
absl::StatusOr<std::filesystem::path> ChooseSnapshot(const std::filesystem::path& path);

}  // namespace vramtrace::run
