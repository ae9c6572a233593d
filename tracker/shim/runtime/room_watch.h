// Keeps a search for holders from taking the last of the host's memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <utility>

#include "tracker/shim/runtime/host_memory.h"

namespace vramtrace {

// While one lives, this thread's allocations throw std::bad_alloc rather than touch the reserve.
class RoomWatch {
 public:
  // What is always left to the program.
  static constexpr int64_t kReserve = 64 << 20;

  explicit RoomWatch(const HostMemory& memory) : memory_(memory) { current_ = this; }
  RoomWatch(const RoomWatch&) = delete;
  RoomWatch& operator=(const RoomWatch&) = delete;
  ~RoomWatch() { current_ = nullptr; }

  // Call before mapping more memory.
  static void Admit(size_t bytes) {
    constexpr size_t kBytesPerCheck = 8 << 20;
    if (current_ == nullptr) return;
    current_->unchecked_ += bytes;
    if (current_->unchecked_ < kBytesPerCheck) return;
    const auto wanted = static_cast<int64_t>(std::exchange(current_->unchecked_, 0));
    if (!current_->memory_.Physical().Has(kReserve + wanted)) throw std::bad_alloc();
  }

 private:
  static inline constinit thread_local RoomWatch* current_ = nullptr;

  const HostMemory& memory_;
  size_t unchecked_ = 0;
};

}  // namespace vramtrace
