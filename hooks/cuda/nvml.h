// What nvidia-smi would show. NVML is loaded at run time, and may be absent. It is no part of CUDA,
// so it creates no context and is legal during a capture. Hold no lock of ours.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tracker/common/format/pressure.h"

namespace vramtrace::cuda::nvml {

using Handle = void*;

// Only opens the library. Starting it, which makes a thread, waits for Find().
void Load();

// By UUID, since NVML's numbers ignore CUDA_VISIBLE_DEVICES. Null if there is no such card.
Handle Find(const CUuuid& uuid);

int32_t IndexOf(Handle card);  // -1 if it is not known.

struct Memory {
  int64_t total;  // Less what the driver keeps for itself.
  int64_t free;
};
std::optional<Memory> MemoryOf(Handle card);

// Every process with a figure, this one included. Some systems list none.
std::vector<format::Neighbour> ProcessesOn(Handle card);

}  // namespace vramtrace::cuda::nvml
