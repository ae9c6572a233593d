#include "tracker/format/chunk.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "tracker/format/checksum.h"

namespace vramtrace::format {

uint32_t Checksum(std::string_view bytes, uint32_t crc) { return ChecksumInline(bytes, crc); }

std::string EncodeHeader(FileKind kind, uint16_t version) {
  FileHeader header{.version = version, .kind = kind};
  kMagic.copy(header.magic, sizeof header.magic);
  const auto* bytes = reinterpret_cast<const char*>(&header);
  header.checksum = Checksum({bytes, offsetof(FileHeader, checksum)});
  return {bytes, sizeof header};
}

void AppendChunk(std::string_view payload, std::string& out) {
  const ChunkHeader header{static_cast<uint32_t>(payload.size()), Checksum(payload)};
  out.append(reinterpret_cast<const char*>(&header), sizeof header);
  out += payload;
  out.resize(Padded(out.size()));
}

bool WithinFileSizeLimit(size_t size) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur;
}

int WriteWholeFile(std::string_view bytes, const std::string& path) {
  if (!WithinFileSizeLimit(bytes.size())) return EFBIG;
  std::string temporary = path + ".XXXXXX";
  const int fd = mkostemp(temporary.data(), O_CLOEXEC);
  if (fd < 0) return errno;
  int error = 0;
  while (!bytes.empty() && error == 0) {
    const ssize_t written = write(fd, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno != EINTR) {
      error = errno;
    }
  }
  if (close(fd) != 0 && error == 0) error = errno;
  if (error == 0 && rename(temporary.c_str(), path.c_str()) != 0) error = errno;
  if (error != 0) unlink(temporary.c_str());
  return error;
}

}  // namespace vramtrace::format
