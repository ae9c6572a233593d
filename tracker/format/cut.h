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
    "is cut short, so the report has only what came before the cut. Copy it again from where it "
    "was recorded.";

inline bool HasCutLog(const std::vector<std::string>& notes) {
  return std::any_of(notes.begin(), notes.end(),
                     [](const std::string& note) { return note.ends_with(kLogIsCut); });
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
