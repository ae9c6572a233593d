// at::MapAllocator maps files for torch.from_file, torch.load(mmap=True) and safetensors. Its
// constructor's signature differs between versions, so that hook only notes the object, which is
// read when the constructor reports to the profiler. Every version does, with or without one.
#include "hooks/torch/mapped_files.h"

#include <optional>
#include <utility>

#include "hooks/loader/hook.h"
#include "hooks/loader/prefix_hook.h"
#include "tracker/shim/heap/libtorch_layout.h"
#include "tracker/shim/recorder/recorder.h"
#include "tracker/shim/runtime/address.h"

namespace vramtrace::torch {

using recorder::Recorder;

namespace {

constinit thread_local uintptr_t being_built = 0;  // Stale if the constructor threw.
constinit thread_local bool has_closed = false;    // Since the last report of a free.

}  // namespace

VRAMTRACE_PREFIX_HOOK(OnMapAllocator, "_ZN2at12MapAllocatorC", const loader::Arguments& arguments) {
  being_built = arguments[0];
}

// The destructor reports only after the munmap, when another thread may have reused the address.
VRAMTRACE_HOOK(void, CloseMapAllocator, "_ZN2at12MapAllocator5closeEv", void* allocator) {
  Guarded([&] {
    if (const std::optional<heap::FileMapping> mapping = heap::FileMappingOf(AddressOf(allocator)))
      Recorder::Get().RemoveMapping(mapping->block.address);
  });
  has_closed = true;
  VRAMTRACE_REAL(CloseMapAllocator)(allocator);
}

void NoteIfFileMapping(uintptr_t address, int64_t size) {
  if (size < 0) {
    // A compiler may have bound the destructor's call of close(), and so bypassed the hook.
    if (!std::exchange(has_closed, false)) Guarded([&] { Recorder::Get().RemoveMapping(address); });
  } else if (const uintptr_t allocator = std::exchange(being_built, 0)) {
    Guarded([&] {
      const std::optional<heap::FileMapping> mapping = heap::FileMappingOf(allocator);
      if (mapping && mapping->block.address == address && std::cmp_equal(mapping->block.size, size))
        Recorder::Get().AddMapping(mapping->block, mapping->file);
    });
  }
}

}  // namespace vramtrace::torch
