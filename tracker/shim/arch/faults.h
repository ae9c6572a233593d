// A memory copy that a signal handler can cut short, to read addresses that may be unmapped.
#pragma once

#include <ucontext.h>

#include <cstddef>
#include <cstdint>

namespace vramtrace::arch {

// Returns how many bytes were copied. It is one instruction, which counts down the bytes left.
inline size_t CopyUntilFault(uintptr_t address, void* out, size_t size) {
  size_t left = size;
  asm volatile("rep movsb" : "+S"(address), "+D"(out), "+c"(left) : : "memory");
  return size - left;
}

// Makes a CopyUntilFault that has faulted return. `context` is the signal handler's third argument.
inline void EndFaultedCopy(void* context) {
  constexpr int kInstructionBytes = 2;
  static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_RIP] += kInstructionBytes;
}

}  // namespace vramtrace::arch
