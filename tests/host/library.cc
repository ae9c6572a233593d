// A library that allocates as it is loaded and unloaded. Linked to the program, it starts before a
// preloaded shim and ends after it.
#include <pthread.h>

#include <cstdio>
#include <cstdlib>

#include "tests/driver/fake_torch/torch.h"

namespace {

struct Static {
  ~Static() {
    if (block == nullptr) return;
    c10::free_cpu(block);
    c10::free_cpu(c10::alloc_cpu(512));
    std::puts("destroyed");
  }
  void* block = std::getenv("HOST_STATICS") != nullptr ? c10::alloc_cpu(4096) : nullptr;
} object;

// Registered before the shim's, so they run between those.
void (*before_fork)() = [] {};
void (*after_fork)() = [] {};
const int fork_handlers =
    pthread_atfork([] { before_fork(); }, [] { after_fork(); }, [] { after_fork(); });

}  // namespace

extern "C" void ChurnInLibrary() {
  c10::free_cpu(c10::alloc_cpu(256));
  asm volatile("");  // No tail call.
}

// Each build of this file has the same code at the same place, but its own FRAME_BYTES.
extern "C" void* AllocateInLibrary(size_t bytes) {
  char frame[FRAME_BYTES] = {};
  void* block = c10::alloc_cpu(bytes);
  asm volatile("" : : "r"(frame) : "memory");
  return block;
}

extern "C" void SetForkHandlers(void (*before)(), void (*after)()) {
  before_fork = before;
  after_fork = after;
}
