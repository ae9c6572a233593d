// Joins a log that is still open, or whose writer was killed, to its window.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

namespace vramtrace::format {

// The log reads as its file up to `offset`, and then as `bytes`.
struct LogEnd {
  size_t offset = 0;
  std::string bytes;  // The window's chunk, if it has one, and a chunk size of 0.
};

// Where the log at `path`, which is open as `fd`, ends at this moment. Nothing if its window is
// missing, damaged or older than the log.
std::optional<LogEnd> FindLogEnd(int fd, const std::string& path);

// Moves the window of a dead process's log into the log, which is then whole by itself. It may be
// interrupted at any point. Returns false if a window remains.
bool SealLog(const std::string& path);

// Flushes the window of a log that is not to be sealed. On NFS, nothing else would.
void SyncWindow(const std::string& path);

}  // namespace vramtrace::format
