// Catches up with a program that was already running when the shim was loaded, as by
// `import vramtrace`. Call these inside Guarded().
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "hooks/loader/attach.h"
#include "tracker/common/format/records.h"

namespace vramtrace::late {

// Joins malloc's heap, records the CPU tensors so far, and notes what cannot be seen. Returns
// whether the driver was loaded first, so that only PyTorch can say what it has on the cards.
bool Attach();

// A segment or a live block, as torch.cuda.memory_snapshot() gives it.
struct TorchMemory {
  enum Kind : int64_t { kBlock, kSegment, kPrivateSegment };
  uint64_t address;
  uint64_t size;
  int64_t device;
  Kind kind;
};

// Replaces the recorded segments with those given, and records the given blocks that are not known.
void CatchUp(std::span<const TorchMemory> memory);

// One pool for each device on which CatchUp() was given private segments.
std::vector<format::Pool> AdoptedPools();

// The runtime has cached the driver's functions, so segments are seen at the runtime's own.
std::vector<loader::Redirect> RuntimeRedirects();

}  // namespace vramtrace::late
