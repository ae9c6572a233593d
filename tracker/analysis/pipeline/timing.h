// Reads what --timing recorded.
#pragma once

#include <string>

#include "tracker/analysis/pipeline/recording.h"

namespace vramtrace::recording {

// From the process's folder, if it has such a file. One that cannot be read becomes a note.
void AddTiming(Reader& reader, analysis::ProcessResult& process);

// Saves the file with its names, so that it can be read anywhere.
void NameTiming(Reader& reader, const std::string& path);

}  // namespace vramtrace::recording
