// Adds what --timing recorded to a process's result.
#pragma once

#include "tracker/analysis/result/result.h"
#include "tracker/read/run/loader.h"

namespace vramtrace::analysis {

// From the process's folder, if it has such a file. One that cannot be read becomes a note.
void AddTiming(run::Loader& loader, ProcessResult& process);

}  // namespace vramtrace::analysis
