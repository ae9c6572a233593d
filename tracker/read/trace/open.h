// From a path that the user gave to its traces.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tracker/read/trace/trace.h"

namespace vramtrace::trace {

// One path for each process that a report on `path` would show, in its order. A file is its own.
absl::StatusOr<std::vector<std::string>> ListTraces(const std::string& path,
                                                    std::optional<int32_t> rank = std::nullopt);

// `path` is a process's folder, or a snapshot, which has its live blocks and no events.
absl::StatusOr<std::unique_ptr<Trace>> OpenTrace(const std::string& path);

}  // namespace vramtrace::trace
