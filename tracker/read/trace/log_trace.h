// A process's log as a trace. It keeps the stacks and owners, and reads the events on each replay.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "tracker/read/trace/trace.h"

namespace vramtrace::trace {

absl::StatusOr<std::unique_ptr<Trace>> OpenLog(const std::string& folder);

}  // namespace vramtrace::trace
