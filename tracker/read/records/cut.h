// A file that was cut short, as by a copy that did not finish, yields what is whole.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace vramtrace::format {

struct Snapshot;

// How the note on such a log ends.
inline constexpr std::string_view kLogIsCut =
    "is cut short, so the report has only the snapshots and what came before the cut. If this is a "
    "copy, copy the folder again, with its hidden files.";

inline bool HasCutLog(const std::vector<std::string>& notes) {
  return std::any_of(notes.begin(), notes.end(),
                     [](const std::string& note) { return note.ends_with(kLogIsCut); });
}

// How the note on a log that cannot be read at all ends.
inline constexpr std::string_view kLogIsLost =
    "This report is from the snapshots alone. It lacks all that came after the last one, how the "
    "process ended, the failed allocations that have no snapshot, and which ones were retried.";

inline bool HasLostLog(const std::vector<std::string>& notes) {
  return std::any_of(notes.begin(), notes.end(),
                     [](const std::string& note) { return note.ends_with(kLogIsLost); });
}

inline constexpr char kFileIsCut[] =
    ": the file is cut short; copy it again from where it was recorded";

inline bool HasCutSnapshot(const std::vector<std::string>& notes) {
  return std::any_of(notes.begin(), notes.end(), [](const std::string& note) {
    return note.find(kFileIsCut) != std::string::npos;
  });
}

inline absl::Status CutShort(const std::string& path) {
  return absl::OutOfRangeError(path + kFileIsCut);
}

// Whether that is why a file was refused.
inline bool IsCutShort(const absl::Status& status) { return absl::IsOutOfRange(status); }

// Such a snapshot without its holder graph, if it has all its blocks. Part of a graph would make
// what is held look leaked.
absl::StatusOr<Snapshot> SalvageSnapshot(const std::string& path);

}  // namespace vramtrace::format
