// One run of the program for `fit`, which is stopped between two steps once it has shown enough.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/cli/file_guard.h"
#include "tracker/analysis/fit/search.h"
#include "tracker/read/run/loader.h"

namespace vramtrace::cli {

// Where the run records. It must exist before RunTrial().
inline std::filesystem::path RunOfTrial(const std::filesystem::path& folder) {
  return folder / "run";
}

// The shim and its variables must be in the environment, SIGCHLD blocked and an InterruptDelay
// alive. It records into `folder`, which it makes. A failure that is no OOM is an error, with the
// end of the output.
absl::StatusOr<analysis::Trial> RunTrial(run::Loader& loader, std::vector<std::string> command,
                                         const std::filesystem::path& folder, FileGuard& guard);

}  // namespace vramtrace::cli
