// What the malloc hooks and the search of the native heap agree on.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace vramtrace::snapshot {

// Set once the hooks have seen a call and found glibc's malloc behind them.
inline constinit std::atomic<bool> is_heap_marked = false;

// Set if they came after the program's start, when any chunk may have words from an earlier use.
inline constinit std::atomic<bool> is_heap_old = false;

// Chunks up to this size are cleared as they are handed out. Larger ones may keep old pointers.
inline constexpr size_t kLargestCleared = 16 << 10;

// glibc's header, in the word before each chunk.
inline constexpr size_t kPreviousInUse = 1;
inline constexpr size_t kIsMapped = 2;
constexpr size_t ChunkBytes(size_t header) { return header & ~size_t{7}; }
constexpr size_t UsableBytes(size_t header) {
  return ChunkBytes(header) - ((header & kIsMapped) != 0 ? 16 : 8);
}

// Chunks in glibc's fast bins and thread caches look in use. Their second word tells them apart:
// it is this mark, or the key that glibc writes over it.
constexpr uint64_t FreeMark(uintptr_t chunk) { return chunk ^ 0xf4eef4eef4eef4ee; }
inline constinit std::atomic<uint64_t> thread_cache_key = 1;

// The driver and NVIDIA's libraries. Their tables point at blocks, and a program's stream or handle
// leads into them, but they hold nothing of the program's.
bool IsCudaLibrary(std::string_view file_name);

// The last word of a chunk that one of them allocated.
constexpr uint64_t DriverMark(uintptr_t chunk) { return chunk ^ 0xd41bd41bd41bd41b; }

// While one lives, other threads wait in malloc and free, so that the heap keeps its shape. No
// signal is sent, so none of the program's system calls is interrupted.
class HeapPause {
 public:
  HeapPause();
  HeapPause(const HeapPause&) = delete;
  HeapPause& operator=(const HeapPause&) = delete;
  ~HeapPause();

  static bool IsPaused() { return is_paused_.load(std::memory_order_relaxed) != 0; }
  static void WaitIfPaused() {
    if (IsPaused()) [[unlikely]]
      Wait();
  }
  static void Resume();

 private:
  static void Wait();
  static inline constinit std::atomic<uint32_t> is_paused_ = 0;  // Or the process's id.
};

}  // namespace vramtrace::snapshot
