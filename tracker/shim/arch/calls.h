// How calls reach a function: relocations, argument registers, and the shim's trampolines.
#pragma once

#include <elf.h>

#include <array>
#include <cstddef>
#include <cstdint>

namespace vramtrace::arch {

// The relocations that put a function's address in a slot.
inline constexpr uint32_t kPltRelocation = R_X86_64_JUMP_SLOT;
inline constexpr uint32_t kGotRelocation = R_X86_64_GLOB_DAT;
inline constexpr uint32_t kDataRelocation = R_X86_64_64;  // As in a vtable.

// The integer argument registers, in order.
using Arguments = std::array<uintptr_t, 6>;
// How many of them the address of a result that is returned in memory takes, ahead of `this`.
inline constexpr size_t kResultAddressArguments = 1;

// The address of a trampoline that calls RunDetour with its index, and then jumps to the function
// that this returns, with all arguments as they were.
inline constexpr size_t kDetourCount = 64;
void* DetourCode(size_t index);

using Dlsym = void*(void* handle, const char* name);
struct DlsymRequest {
  void* handle;
  const char* name;
};

extern "C" {
// The shim's exported dlsym. It calls RouteDlsym, and then jumps to the function that this returns,
// with the request as it was left.
[[gnu::visibility("hidden")]] Dlsym dlsym_entry;

// hooks/loader defines these.
Dlsym* RouteDlsym(DlsymRequest& request);
void* RunDetour(const Arguments& arguments, uint32_t index);
}

}  // namespace vramtrace::arch
