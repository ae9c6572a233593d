#include "tracker/common/format/writing_lock.h"

#include <fcntl.h>
#include <unistd.h>

#include "tracker/common/format/chunk.h"

namespace vramtrace::format {
namespace {

constexpr int kMicrosecondsBetweenLooks = 5000;

std::string FolderOf(const std::string& path) { return path.substr(0, path.rfind('/') + 1) + "."; }

flock ByteOf(const std::string& path) {
  return {.l_start = Checksum(path.substr(path.rfind('/') + 1)), .l_len = 1};
}

// A folder cannot be opened for writing, so it takes no write lock. One can be asked about.
void Await(const std::string& folder, flock bytes) {
  const int fd = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (fd < 0) return;
  bytes.l_type = F_WRLCK;
  for (flock found = bytes; fcntl(fd, F_GETLK, &found) == 0 && found.l_type != F_UNLCK;
       found = bytes) {
    usleep(kMicrosecondsBetweenLooks);
  }
  close(fd);
}

}  // namespace

void HoldWhileWriting(const std::string& path) {
  flock byte = ByteOf(path);
  byte.l_type = F_RDLCK;
  fcntl(open(FolderOf(path).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), F_SETLK, &byte);
}

void AwaitSnapshot(const std::string& path) { Await(FolderOf(path), ByteOf(path)); }

void AwaitSnapshotsIn(const std::string& folder) { Await(folder, {}); }

}  // namespace vramtrace::format
