#include "tests/unit/read/symbols/live_chunks.h"

#include <malloc.h>

#include <cstdlib>
#include <map>
#include <utility>

namespace vramtrace::symbols {
namespace {

bool is_listing = false;  // The list's own nodes are not listed. The tests have one thread.

std::map<uintptr_t, size_t>& Chunks() {
  static auto* chunks = new std::map<uintptr_t, size_t>;
  return *chunks;
}

void List(void* chunk, size_t size) {
  if (std::exchange(is_listing, true)) return;
  if (size > 0) {
    Chunks()[reinterpret_cast<uintptr_t>(chunk)] = size;
  } else {
    Chunks().erase(reinterpret_cast<uintptr_t>(chunk));
  }
  is_listing = false;
}

}  // namespace

LiveChunk ChunkAt(uintptr_t address) {
  auto chunk = Chunks().upper_bound(address);
  if (chunk == Chunks().begin()) return {};
  --chunk;
  return address - chunk->first < chunk->second ? LiveChunk{chunk->first, chunk->second}
                                                : LiveChunk();
}

}  // namespace vramtrace::symbols

void* operator new(size_t size) {
  void* chunk = std::calloc(size, 1);
  if (chunk == nullptr) std::abort();
  vramtrace::symbols::List(chunk, malloc_usable_size(chunk));
  return chunk;
}

void operator delete(void* chunk) noexcept {
  vramtrace::symbols::List(chunk, 0);
  std::free(chunk);
}

void operator delete(void* chunk, size_t) noexcept { operator delete(chunk); }
