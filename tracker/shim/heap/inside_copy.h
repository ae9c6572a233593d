// The life of a copy of the process, from the clone on.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>

#include "tracker/shim/heap/copy_status.h"
#include "tracker/shim/runtime/host_memory.h"

namespace vramtrace::heap {

struct CopyWork {
  std::function<void()> start;       // The program waits for this, so it must be brief.
  std::function<std::string()> run;  // Returns the reply.
};

// Call with every signal blocked.
[[noreturn]] void LiveAsCopy(SharedWithCopy& shared, const HostMemory& memory, const CopyWork& work,
                             pid_t program) noexcept;

// Nothing ends the copy during `write`, which would leave half a file.
void WriteUndisturbed(const std::function<void()>& write);

// If this is a copy, says that it is idle for a reason, and that the time is not its own.
void NoteWaiting();

}  // namespace vramtrace::heap
