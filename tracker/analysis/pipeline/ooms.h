// Gathers a process's failed allocations from its log and its snapshots, and has them explained.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "tracker/analysis/result/result.h"
#include "tracker/read/records/history.h"
#include "tracker/read/records/reader.h"
#include "tracker/read/run/loader.h"

namespace vramtrace::analysis {

// A file that cannot be read costs some detail, and adds a note.
void AddOoms(run::Loader& loader, const std::string& folder, const format::LogSummary& log,
             const format::History* history, analysis::ProcessResult& result);

// The one that the snapshot was taken for, if any.
void AddOom(const format::Snapshot& snapshot, analysis::ProcessResult& result);

}  // namespace vramtrace::analysis
