// The result of one process: from its latest usable snapshot, and from its log.
#pragma once

#include "absl/status/statusor.h"
#include "tracker/analysis/result/result.h"
#include "tracker/read/run/loader.h"
#include "tracker/read/run/processes.h"

namespace vramtrace::analysis {

// Takes `process.last_state`.
absl::StatusOr<ProcessResult> ResultOfProcess(run::Loader& loader, run::ProcessFolder& process);

}  // namespace vramtrace::analysis
