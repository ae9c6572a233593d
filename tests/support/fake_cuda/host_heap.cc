#include "tests/support/fake_cuda/host_heap.h"

#include <cstdlib>

namespace {

// After a tail call, the return address would be the program's.
void* WithoutTailCall(void* chunk) {
  asm volatile("" : "+r"(chunk));
  return chunk;
}

}  // namespace

void* cuFakeMalloc(size_t size) { return WithoutTailCall(std::malloc(size)); }

void* cuFakeCalloc(size_t count, size_t size) { return WithoutTailCall(std::calloc(count, size)); }

void* cuFakeRealloc(void* chunk, size_t size) { return WithoutTailCall(std::realloc(chunk, size)); }
