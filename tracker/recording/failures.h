// What a run's folder tells of trackers that failed while their programs ran on.
#pragma once

#include <filesystem>
#include <vector>

#include "tracker/analysis/result.h"

namespace vramtrace::recording {

// The processes that could keep no log.
std::vector<analysis::Unreadable> Unrecorded(const std::filesystem::path& folder);

// Says first of all that the result is incomplete, if any tracker stopped. Returns whether one did.
bool NoteFailures(analysis::Result& result);

}  // namespace vramtrace::recording
