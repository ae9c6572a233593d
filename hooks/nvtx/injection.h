// Makes the shim NVTX's tool, for --fold-range.
#pragma once

namespace vramtrace::nvtx {

// Sets NVTX_INJECTION64_PATH, unless a profiler has. Call it at start-up, inside Guarded().
void AskToBeInjected();

}  // namespace vramtrace::nvtx
