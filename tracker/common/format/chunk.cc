#include "tracker/common/format/chunk.h"

#include <sys/resource.h>

#include <cerrno>
#include <cstddef>
#include <cstring>

#include "tracker/common/base/descriptor.h"
#include "tracker/common/format/checksum.h"
#include "tracker/common/format/temporary.h"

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
  Temporary temporary(path);
  Descriptor file(temporary.fd());
  if (file.get() < 0) return temporary.error();
  if (const int error = file.WriteAt(0, bytes)) return error;
  if (const int error = file.Close()) return error;
  return temporary.RenameTo(path);
}

}  // namespace vramtrace::format
