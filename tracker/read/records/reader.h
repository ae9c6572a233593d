// Reads logs and snapshots. Every error names the file and the cause.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "tracker/common/format/chunk.h"
#include "tracker/common/format/snapshot.h"

namespace vramtrace::format {

// Returns false if the record is malformed.
using RecordVisitor = std::function<bool(uint8_t tag, std::string_view body)>;

enum class FileEnd : uint8_t {
  kComplete,  // It has its End record.
  kOpen,      // Its writer was killed, or still runs.
  kCut,       // It stops in the middle of what was written. For a snapshot, that is an error.
};

// Visits each record in order, one chunk in memory at a time, and a log's window last.
absl::StatusOr<FileEnd> ReadRecords(const std::string& path, FileKind kind,
                                    const RecordVisitor& visit);

// Also checks that every id in the snapshot refers to something.
absl::StatusOr<Snapshot> ReadSnapshot(const std::string& path);

// A log without its events.
struct LogSummary {
  bool is_complete() const { return end == FileEnd::kComplete; }

  Process process;
  std::vector<Fold> folds;
  std::vector<Note> notes;
  std::vector<Oom> ooms;  // In id order. Their stacks are in the log.
  std::vector<Code> codes;
  FileEnd end = FileEnd::kOpen;
};

absl::StatusOr<LogSummary> ReadLogSummary(const std::string& path);

// Reads no more than the file's first record.
absl::StatusOr<Process> ReadLogProcess(const std::string& path, FileKind kind = FileKind::kLog);

// A guess, from the log's last bytes alone, at whether it has its End.
bool SeemsComplete(const std::string& path);

// Reads a log that is still being written, each record once, and starts again when it is thinned.
// It keeps no file open.
class LogTail {
 public:
  explicit LogTail(std::string path) : path_(std::move(path)) {}

  // Visits the records that are new since the last call. After an error, the next call tries again
  // from the same place: over a network, a chunk's pages may arrive in any order.
  absl::Status Advance(const RecordVisitor& visit);

 private:
  std::string path_;
  size_t chunk_offset_ = 0;  // 0 until the file's header is read.
  ChunkHeader first_{};      // Tells the file from one that has replaced it.
  ChunkHeader seen_{};       // How much of that chunk was visited.
};

}  // namespace vramtrace::format
