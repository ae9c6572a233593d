// Who has called the driver: the first code on the stack beyond it, the runtime and the shim.
#pragma once

namespace vramtrace::cuda {

bool IsCalledByTorch();    // By LibTorch's allocators.
bool IsCalledByProgram();  // By the executable, or from Python through ctypes.

}  // namespace vramtrace::cuda
