// Reads one of PyTorch's memory snapshots: a pickle or JSON, plain or gzipped. Nothing in it is
// executed. A file that ends early gives what is whole. Every error names the file and the cause.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "tracker/read/torch_snapshot/snapshot.h"

namespace vramtrace::torch_snapshot {

// Whether its first bytes or its name make it this reader's to read, or to refuse.
bool IsSnapshotFile(const std::string& path);

absl::StatusOr<Snapshot> ReadFile(const std::string& path);
absl::StatusOr<Snapshot> ReadBytes(std::string_view bytes, const std::string& name);

}  // namespace vramtrace::torch_snapshot
