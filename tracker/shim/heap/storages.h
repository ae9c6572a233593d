// Finds the CPU tensors that were made before the shim was loaded.
#pragma once

#include <vector>

#include "tracker/common/format/records.h"

namespace vramtrace::heap {

// A block for each live StorageImpl whose data is from LibTorch's CPU allocator, whoever holds it.
// There are none if the heap cannot be searched.
std::vector<format::Block> FindCpuStorages();

}  // namespace vramtrace::heap
