// The result as one snapshot was taken, with what the snapshots beside it add.
#pragma once

#include <filesystem>

#include "absl/status/statusor.h"
#include "tracker/analysis/result/result.h"
#include "tracker/read/records/history.h"
#include "tracker/read/run/loader.h"

namespace vramtrace::analysis {

absl::StatusOr<ProcessResult> ResultOfSnapshot(run::Loader& loader,
                                               const std::filesystem::path& path,
                                               const format::History* log = nullptr);

}  // namespace vramtrace::analysis
