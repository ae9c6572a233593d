// Reads this process's memory through the kernel, so that a bad address cannot fault.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "tracker/shim/runtime/address.h"

namespace vramtrace {

// Returns how many bytes were read before the first unreadable page.
size_t SafeRead(uintptr_t address, void* out, size_t size);

// For a copy of the process, whose signal handlers are its own. From then on SafeRead is a plain
// copy. Reading through the kernel is slower, and gives the reader a private copy of each page.
void ReadDirectly();
bool IsReadingDirectly();
// Call from the handler of SIGSEGV and SIGBUS, with its third argument. If the fault was in
// SafeRead, that now returns what it has, and so does this: true.
bool EndFaultyRead(void* context);

template <class T>
std::optional<T> SafeLoad(uintptr_t address) {
  T value;
  if (SafeRead(address, &value, sizeof value) != sizeof value) return std::nullopt;
  return value;
}

// The word at `address`, or 0 if it is unreadable.
inline uintptr_t SafeWord(uintptr_t address) { return SafeLoad<uintptr_t>(address).value_or(0); }

// The C string at `address`, or "" if it is unreadable or longer than `limit`.
std::string SafeString(uintptr_t address, size_t limit);

// While one lives, this thread's SafeRead calls choose their method once and share a descriptor.
class ReadingScope {
 public:
  ReadingScope();
  ReadingScope(const ReadingScope&) = delete;
  ReadingScope& operator=(const ReadingScope&) = delete;
  ~ReadingScope();
};

// For a thread that calls SafeRead hundreds of times a second. If it must read through /proc, it
// keeps one descriptor with a high number: opening the lowest free one so often would collide with
// the program's own dup2.
void KeepReadingFile();
// For a fork's child, which may drop its privileges and must have no way into its parent's memory.
void CloseReadingFile();

}  // namespace vramtrace
