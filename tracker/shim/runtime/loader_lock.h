// The shim's one way to the loader's list lock. Take it rarely: a program may wait for anything,
// such as the GIL, in a callback of its own, and a fork's child may inherit the lock taken.
#pragma once

#include <link.h>

#include <atomic>
#include <cstdint>

namespace vramtrace {

// As dl_iterate_phdr, but a fork waits until it has returned. `visit` must not throw.
int IterateModules(int (*visit)(dl_phdr_info*, size_t, void*), void* argument);

// The fork handlers that make it wait.
void HoldLoaderBeforeFork();
void ReleaseLoaderInParent();
void ReleaseLoaderInChild();

// How often dlclose has returned.
inline constinit std::atomic<uint64_t> dlclose_count = 0;
// How many modules the loader had removed by then. Many a dlclose removes none.
inline constinit std::atomic<uint64_t> unload_count = 0;

}  // namespace vramtrace
