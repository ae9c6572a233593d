// A snapshot is written by a copy of its process, which may be at it after the log has named the
// file, and after the process has gone. The copy holds a lock on the folder, on a byte that the
// file's name chooses. The kernel drops the lock however the copy ends.
#pragma once

#include <string>

namespace vramtrace::format {

// Takes the lock for the rest of this process's life.
void HoldWhileWriting(const std::string& path);

// Each returns once no process of this host is writing there.
void AwaitSnapshot(const std::string& path);
void AwaitSnapshotsIn(const std::string& folder);

}  // namespace vramtrace::format
