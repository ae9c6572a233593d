// What `run` does once its command has ended.
#pragma once

#include "tracker/recording/run_folder.h"

namespace vramtrace::cli {

// Names the command's snapshots, marks the claim as ended, and prints the report. Of the runs that
// share a folder, the last to end prints it, and the first to fail prints its own part.
void FinishRun(const recording::Claim& claim, const Job& job, bool has_failed);

}  // namespace vramtrace::cli
