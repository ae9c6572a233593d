// Gathers a process's failed allocations from its log and its snapshots, and has them explained.
#pragma once

#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "tracker/analysis/pipeline/result.h"
#include "tracker/read/records/reader.h"

namespace vramtrace::recording {

// Both give a snapshot its names.
struct Naming {
  std::function<absl::StatusOr<format::Snapshot>(const std::string& path)> load;
  std::function<void(format::Snapshot&)> resolve;
};

// A file that cannot be read costs some detail, and adds a note.
void AddOoms(const std::string& folder, const format::LogSummary& log, const Naming& naming,
             analysis::ProcessResult& result);

// The one that the snapshot was taken for, if any.
void AddOom(const format::Snapshot& snapshot, analysis::ProcessResult& result);

}  // namespace vramtrace::recording
