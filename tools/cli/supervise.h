// Runs a program as if nothing stood between it and whoever started this process.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace vramtrace::cli {

// Passes on each signal that reaches this process and not the program. Returns the wait status.
absl::StatusOr<int> RunToEnd(std::vector<std::string> command);

}  // namespace vramtrace::cli
