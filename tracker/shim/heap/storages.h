// Finds the CPU tensors that were made before the shim was loaded.
#pragma once

#include <vector>

#include "tracker/common/format/records.h"
#include "tracker/shim/heap/libtorch_layout.h"

namespace vramtrace::heap {

struct CpuStorages {
  std::vector<format::Block> allocated;  // By LibTorch's CPU allocator.
  std::vector<FileMapping> mapped;
};

// The memory of the live StorageImpls, whoever holds them. None if the heap cannot be searched.
CpuStorages FindCpuStorages();

}  // namespace vramtrace::heap
