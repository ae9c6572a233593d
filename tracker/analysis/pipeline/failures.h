// What a run's folder tells of trackers that failed while their programs ran on.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tracker/analysis/pipeline/result.h"

namespace vramtrace::recording {

// The processes that could keep no log.
std::vector<analysis::Unreadable> Unrecorded(const std::filesystem::path& folder);

// Why tracking stopped in that process, if it had a log and could not say so there. Else "".
std::string FailureBeside(const std::filesystem::path& process_folder);
std::filesystem::path MarkOf(const std::filesystem::path& process_folder);

// Says first of all that the result is incomplete, if any tracker stopped. Returns whether one did.
bool NoteFailures(analysis::Result& result);

}  // namespace vramtrace::recording
