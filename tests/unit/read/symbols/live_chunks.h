// The chunks that this program has from operator new, which it replaces to zero and list them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace vramtrace::symbols {

struct LiveChunk {
  uintptr_t start = 0;
  size_t size = 0;
};

// The start is 0 if no chunk has this address.
LiveChunk ChunkAt(uintptr_t address);

}  // namespace vramtrace::symbols
