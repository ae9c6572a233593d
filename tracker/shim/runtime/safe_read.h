// Reads this process's memory through the kernel, so that a bad address cannot fault.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>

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

// The C string at `address`, or "" if it is unreadable or longer than `limit`.
std::string SafeString(uintptr_t address, size_t limit);

// The contents of a file such as /proc/self/maps, or "" if it cannot be read.
std::string ReadProcFile(const std::string& path);

// A plain read, for memory that is known to be there.
template <class T = uintptr_t>
T Load(uintptr_t address) {
  T value;
  // NOLINTNEXTLINE(bugprone-sizeof-expression): T may be a pointer.
  std::memcpy(&value, reinterpret_cast<const void*>(address), sizeof(T));
  return value;
}

template <class T>
uintptr_t AddressOf(T* pointer) {
  return reinterpret_cast<uintptr_t>(pointer);
}

}  // namespace vramtrace
