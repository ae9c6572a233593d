// What a copy of the process runs, from the clone to its exit.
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
[[noreturn]] void RunCopy(SharedWithCopy& shared, const HostMemory& memory, const CopyWork& work,
                          pid_t program) noexcept;

// Nothing ends the copy during `write`, which would leave half a file.
void WriteUndisturbed(const std::function<void()>& write);

// In a copy, tells the watchdog that it waits on purpose, and leaves the wait out of its time.
void NoteWaiting();

}  // namespace vramtrace::heap
