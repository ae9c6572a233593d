// A library that is loaded late, and makes the shim look at it while it is still being relocated.
#include "tests/driver/fake_torch/torch.h"

extern "C" {

static size_t Size() { return 48; }

// The loader calls this as it relocates the library.
[[gnu::used]] static auto ResolveSize() -> size_t (*)() {
  c10::AllocateInside(1);
  return Size;
}

[[gnu::ifunc("ResolveSize"), gnu::visibility("hidden")]] size_t ResolvedSize();

void* AllocateInExtension() { return c10::alloc_cpu(ResolvedSize()); }
}
