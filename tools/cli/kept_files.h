// Undoes what the runs of `vramtrace fit` do to the user's files. See format/trial.h.
#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <map>
#include <set>
#include <vector>

#include "absl/status/status.h"

namespace vramtrace::cli {

// A path that a run was about to make.
struct NewPath {
  std::filesystem::path path;
  std::filesystem::path renamed_from;  // Or empty.
  bool is_in_training = false;         // Before that, it is a download or a cache.
};

class KeptFiles {
 public:
  struct Undone {
    std::set<std::filesystem::path> restored;
    std::set<std::filesystem::path> removed;  // Checkpoints, which a later run might resume from.
  };

  // Has the files that are older than this object kept. Call it before each run.
  absl::Status AskToKeep(const std::filesystem::path& run) const;

  // Call it after each run. After a failure `run` still has what could not be put back.
  absl::Status Undo(const std::filesystem::path& run, const std::vector<NewPath>& made,
                    Undone& undone);

 private:
  const std::filesystem::file_time_type start_ = std::filesystem::file_time_type::clock::now();
  // A folder that was put back is no longer old, so later runs would not keep it.
  std::map<std::filesystem::path, struct stat> folders_;
};

}  // namespace vramtrace::cli
