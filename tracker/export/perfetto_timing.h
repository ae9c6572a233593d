// What --timing recorded of a process, as more of its tracks.
#pragma once

#include <string>
#include <vector>

#include "tracker/export/perfetto_writer.h"
#include "tracker/history/trace.h"

namespace vramtrace::exports {

// Adds nothing unless `path` is a process's folder with such a recording.
void WriteTiming(const std::string& path, const history::Outline& outline,
                 PerfettoWriter::Track process, PerfettoWriter& writer,
                 std::vector<std::string>& notes);

}  // namespace vramtrace::exports
