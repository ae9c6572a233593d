// What --timing recorded of a process, as more of its tracks.
#pragma once

#include <string>
#include <vector>

#include "tracker/read/trace/trace.h"
#include "tracker/report/export/perfetto_writer.h"

namespace vramtrace::exports {

// Adds nothing unless `path` is a process's folder with such a recording.
void WriteTiming(const std::string& path, const trace::Outline& outline,
                 PerfettoWriter::Track process, PerfettoWriter& writer,
                 std::vector<std::string>& notes);

}  // namespace vramtrace::exports
