// Writes a recording in another tool's format. docs/pytorch.md describes both.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace vramtrace::exports {

struct Request {
  std::string path;  // Whatever `report` takes.
  std::string output;
  std::string format;  // "pytorch" or "perfetto".
  std::optional<int32_t> rank;
  int64_t most_events = 1'000'000;
};

// Returns what the user should know of the file, as sentences.
absl::StatusOr<std::vector<std::string>> Export(const Request& request);

}  // namespace vramtrace::exports
