// Holds the program's heap still for a snapshot.
#pragma once

#include <atomic>
#include <cstdint>

namespace vramtrace::heap {

// While one lives, other threads wait in malloc and free, so that the heap keeps its shape. No
// signal is sent, so none of the program's system calls is interrupted.
class HeapPause {
 public:
  HeapPause();
  HeapPause(const HeapPause&) = delete;
  HeapPause& operator=(const HeapPause&) = delete;
  ~HeapPause();

  static void WaitIfPaused() {
    if (is_paused_.load(std::memory_order_relaxed) != 0) [[unlikely]]
      Wait();
  }
  static void Resume();

 private:
  static void Wait();
  // The pid while paused, and otherwise 0.
  static inline constinit std::atomic<uint32_t> is_paused_ = 0;
};

}  // namespace vramtrace::heap
