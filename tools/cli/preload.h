// Puts the shim into the programs that this one starts.
#pragma once

#include <filesystem>

#include "absl/status/statusor.h"

namespace vramtrace::cli {

// Changes this process's environment, and returns the shim's path.
absl::StatusOr<std::filesystem::path> PreloadShim();

}  // namespace vramtrace::cli
