// The newest chunk of a log that is still open. It is filled through a shared mapping of a file of
// its own, and then appended to the log, which is never mapped and so may be truncated.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "tracker/common/format/chunk.h"

namespace vramtrace::format {

// Of a window, and of its log until the last chunk is appended.
inline constexpr uint16_t kOpenLogVersion = 3;

// The chunk's payload follows.
struct WindowHeader {
  // Set in `offset` while `chunk` is still the one that has just been appended.
  static constexpr uint64_t kEmptying = 1;

  FileHeader file;
  ChunkHeader first;  // The log's first, which tells it from one that has replaced it.
  uint64_t offset;    // Where in the log the chunk belongs.
  ChunkHeader chunk;
};

// With a dot, so that no shell pattern for the log matches it.
inline std::string WindowOf(const std::string& log) {
  const size_t name = log.rfind('/') + 1;
  return log.substr(0, name) + "." + log.substr(name) + ".window";
}

}  // namespace vramtrace::format
