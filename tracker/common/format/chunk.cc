#include "tracker/common/format/chunk.h"

#include <sys/resource.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <cstring>
#include <utility>

#include "tracker/common/base/descriptor.h"
#include "tracker/common/format/temporary.h"

namespace vramtrace::format {
namespace {

// Entry [k][b] is the CRC of the byte b followed by k zero bytes.
constexpr auto kCrcTables = [] {
  constexpr uint32_t kCastagnoliReversed = 0x82f63b78;
  std::array<std::array<uint32_t, 256>, 8> tables = {};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t crc = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * kCastagnoliReversed;
      table[byte] = crc;
    }
  }
  return tables;
}();

}  // namespace

// Slicing by 8: the eight lookups of a word are independent of one another.
uint32_t Checksum(std::string_view bytes, uint32_t crc) {
  crc = ~crc;
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    uint64_t word = 0;  // Little-endian, as the whole format is.
    std::memcpy(&word, bytes.data(), 8);
    word ^= std::exchange(crc, 0);
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) crc ^= kCrcTables[7 - i][word >> 8 * i & 0xff];
  }
  for (const char byte : bytes) crc = crc >> 8 ^ kCrcTables[0][(crc ^ byte) & 0xff];
  return ~crc;
}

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
