// A file that was cut short, as by a copy that did not finish, yields what is whole.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace vramtrace::format {

struct Snapshot;

inline absl::Status CutShort(const std::string& path) {
  return absl::OutOfRangeError(path +
                               ": the file is cut short; copy it again from where it was recorded");
}

// Whether that is why a file was refused.
inline bool IsCutShort(const absl::Status& status) { return absl::IsOutOfRange(status); }

// For a log that is read as far as its cut.
inline std::string CutLogWarning(const std::string& path) {
  return path +
         " is cut short, so the report has only the snapshots and what came before the cut. If "
         "this is a copy, copy the folder again, with its hidden files.";
}

// Such a snapshot without its holder graph, if it has all its blocks. Part of a graph would make
// what is held look leaked.
absl::StatusOr<Snapshot> SalvageSnapshot(const std::string& path);

}  // namespace vramtrace::format
