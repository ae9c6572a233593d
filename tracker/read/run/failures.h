// What a run's folder tells of trackers that failed while their programs ran on.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tracker/read/run/process_state.h"

namespace vramtrace::run {

// The processes that could keep no log.
std::vector<Unreadable> Unrecorded(const std::filesystem::path& folder);

// Why tracking stopped in that process, if it had a log and could not say so there. Else "".
std::string FailureBeside(const std::filesystem::path& process_folder);
std::filesystem::path MarkOf(const std::filesystem::path& process_folder);

}  // namespace vramtrace::run
