#include "tracker/read/records/open_log.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <utility>

#include "tracker/common/base/descriptor.h"
#include "tracker/common/format/window.h"
#include "tracker/read/records/limits.h"

namespace vramtrace::format {
namespace {

// The chunk's header may be read in the middle of a store.
constexpr int kMostReads = 3;

// Without O_NONBLOCK, a pipe of that name would block the open.
Descriptor OpenWindow(const std::string& log) {
  return Descriptor(open(WindowOf(log).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
}

LogEnd EndAt(size_t offset, std::string_view payload = {}) {
  LogEnd end{offset};
  if (!payload.empty()) AppendChunk(payload, end.bytes);
  end.bytes.append(sizeof(ChunkHeader), '\0');
  return end;
}

// A sequence lock: the chunk belongs at `offset` if that is the same before and after the read.
std::optional<LogEnd> ReadChunk(const Descriptor& window) {
  constexpr size_t kOffsetAt = offsetof(WindowHeader, offset);
  for (int reads = 0; reads < kMostReads; ++reads) {
    uint64_t before = 0;
    uint64_t after = 0;
    ChunkHeader chunk{};
    if (!window.ReadAt(kOffsetAt, &before, sizeof before) ||
        !window.ReadAt(offsetof(WindowHeader, chunk), &chunk, sizeof chunk) ||
        chunk.size > kMaxChunkBytes)
      continue;
    std::string payload(chunk.size, '\0');
    if (!window.ReadAt(sizeof(WindowHeader), payload.data(), payload.size()) ||
        !window.ReadAt(kOffsetAt, &after, sizeof after))
      continue;
    if (after != before || (after & WindowHeader::kEmptying) != 0)
      return EndAt(after & ~WindowHeader::kEmptying);
    if (Checksum(payload) == chunk.checksum) return EndAt(after, payload);
  }
  return std::nullopt;
}

}  // namespace

std::optional<LogEnd> FindLogEnd(int fd, const std::string& path) {
  // Measured first, a log is no longer than its window says, however fast it grows.
  struct stat log {};
  ChunkHeader first{};
  if (fstat(fd, &log) != 0 || pread(fd, &first, sizeof first, sizeof(FileHeader)) != sizeof first)
    return std::nullopt;
  const auto size = static_cast<size_t>(log.st_size);
  const Descriptor window = OpenWindow(path);
  WindowHeader header{};
  if (!window.ReadAt(0, &header, sizeof header) ||
      std::memcmp(&header.file, EncodeHeader(FileKind::kWindow, kOpenLogVersion).data(),
                  sizeof header.file) != 0)
    return std::nullopt;
  // Thinning has replaced one of the two files, and not yet the other, or did so after the open.
  if (header.first.size != first.size || header.first.checksum != first.checksum)
    return EndAt(size);
  std::optional<LogEnd> end = ReadChunk(window);
  return end && size <= end->offset + end->bytes.size() ? end : std::nullopt;
}

bool SealLog(const std::string& path) {
  const std::string window = WindowOf(path);
  if (access(window.c_str(), F_OK) != 0) return true;
  Descriptor log(open(path.c_str(), O_RDWR | O_CLOEXEC));
  const std::string sealed = EncodeHeader(FileKind::kLog);
  std::string header(sealed.size(), '\0');
  if (!log.ReadAt(0, header.data(), header.size())) return false;
  if (header != sealed) {
    const std::optional<LogEnd> end = FindLogEnd(log.get(), path);
    if (header != EncodeHeader(FileKind::kLog, kOpenLogVersion) || !end ||
        std::cmp_less(lseek(log.get(), 0, SEEK_END), end->offset) ||
        !WithinFileSizeLimit(end->offset + end->bytes.size()) ||
        log.WriteAt(end->offset, end->bytes) != 0 || log.WriteAt(0, sealed) != 0)
      return false;
  }
  return log.Close() == 0 && unlink(window.c_str()) == 0;
}

void SyncWindow(const std::string& path) { fdatasync(OpenWindow(path).get()); }

}  // namespace vramtrace::format
