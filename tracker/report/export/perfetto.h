// One process's memory, folds and failed allocations as Perfetto's tracks.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tracker/read/trace/trace.h"
#include "tracker/report/export/perfetto_writer.h"

namespace vramtrace::exports {

// One of the trace's times on the writer's clock.
inline uint64_t Nanoseconds(const trace::Outline& outline, uint64_t time) {
  return (outline.process.start_time + time) * 1000;
}

// Returns the process's track, for more to be added to. Past `most_events`, counters keep only the
// lowest, the highest and the last value of each stretch of time, and a note says so.
absl::StatusOr<PerfettoWriter::Track> WritePerfetto(trace::Trace& trace, uint64_t most_events,
                                                    PerfettoWriter& writer,
                                                    std::vector<std::string>& notes);

}  // namespace vramtrace::exports
