// Reads a snapshot's file as it is. ReadSnapshot also reads those that a brief one builds on.
#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "tracker/common/format/brief.h"

namespace vramtrace::format {

// Its references are not checked: with a basis, they may lead there.
struct SnapshotFile {
  Snapshot contents;
  std::optional<Basis> basis;
};

absl::StatusOr<SnapshotFile> ReadSnapshotFile(const std::string& path);

// The whole state, from that file and those that it builds on.
absl::StatusOr<Snapshot> AssembleSnapshot(const std::string& path);

}  // namespace vramtrace::format
