// Reads logs and snapshots. Every error names the file and the cause.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "tracker/format/chunk.h"
#include "tracker/format/snapshot.h"

namespace vramtrace::format {

// Returns false if the record is malformed.
using RecordVisitor = std::function<bool(uint8_t tag, std::string_view body)>;

// Visits each record in order, one chunk in memory at a time. Returns whether the file has its End.
absl::StatusOr<bool> ReadRecords(const std::string& path, FileKind kind,
                                 const RecordVisitor& visit);

// Also checks that every id in the snapshot refers to something.
absl::StatusOr<Snapshot> ReadSnapshot(const std::string& path);

// A log without its events.
struct LogSummary {
  Process process;
  std::vector<Fold> folds;
  std::vector<Note> notes;
  std::vector<Oom> ooms;  // In id order. Their stacks are in the log.
  bool is_complete = false;
};

absl::StatusOr<LogSummary> ReadLogSummary(const std::string& path);

}  // namespace vramtrace::format
