// Whether a recorded process is still there.
#pragma once

#include <cstdint>
#include <string>

#include "tracker/analysis/oom/ending.h"

namespace vramtrace::recording {

std::string ThisHost();

// In microseconds since the Unix epoch, as Process::start_time is.
uint64_t WallTime();

// For a process whose log has no end. Ask before reading the log, or it may exit in between.
analysis::Life LifeOf(const format::Process& process);

}  // namespace vramtrace::recording
