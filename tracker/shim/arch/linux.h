// What Linux and glibc do differently on each processor: the address space, the thread pointer, and
// the layouts of raw system calls.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace vramtrace::arch {

inline constexpr size_t kPageBytes = 4096;

// The kernel hands out no higher address unless a program asks for one.
inline constexpr int kAddressBits = 47;
constexpr bool IsUserAddress(uint64_t word) { return word >> kAddressBits == 0; }

// Offsets from a thread's pthread_t, which here is also its thread pointer: of a pointer back to
// itself, and of the pointer to its dynamic thread vector (DTV).
inline constexpr size_t kThreadSelfOffset = 0;
inline constexpr size_t kThreadDtvOffset = 8;

// The kernel's sigset_t and struct sigaction, which differ from glibc's.
inline constexpr size_t kKernelSigsetBytes = 8;
using KernelSigaction = std::array<uintptr_t, 4>;

}  // namespace vramtrace::arch
