// Each thread keeps a few of the small chunks that it frees, as glibc's own cache would. Most calls
// then end in the hook, which costs the program no more than going straight to glibc.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "tracker/snapshot/heap_marks.h"

namespace vramtrace::snapshot {

class SpareChunks {
 public:
  static constexpr size_t kLargestRequest = 520;

  // With its header.
  static constexpr size_t ChunkBytesFor(size_t request) {
    return request <= kSmallestChunk - 8 ? kSmallestChunk : (request + 8 + 15) & ~size_t{15};
  }

  // Null if there is none.
  uint64_t* Take(size_t chunk_bytes) {
    if (is_changing_) return nullptr;
    const Change change(is_changing_);
    uint64_t& head = heads_[chunk_bytes / 16];
    // As in glibc, the count ends the list: a program may get away with writing over the last link.
    if (head < kOneChunk) return nullptr;
    const uintptr_t address = head % kOneChunk;
    auto* chunk = reinterpret_cast<uint64_t*>(address);
    head = head - address - kOneChunk + (chunk[0] ^ FreeMark(address)) % kOneChunk;
    return chunk;
  }

  // Declines what glibc must see: a chunk that is large, is free already, or is none of its own.
  bool Keep(uint64_t* chunk) {
    const auto address = reinterpret_cast<uintptr_t>(chunk);
    const size_t bytes = chunk[-1] & ~(kPreviousInUse | kInOtherArena);
    if ((address | bytes) % 16 != 0 || bytes - kSmallestChunk > kLargestChunk - kSmallestChunk)
      return false;
    if (is_changing_) return false;
    const Change change(is_changing_);
    uint64_t& head = heads_[bytes / 16];
    const uint64_t mark = FreeMark(address);
    if (head >= kMostOfASize * kOneChunk || address >= kOneChunk || chunk[1] == mark ||
        chunk[1] == thread_cache_key.load(std::memory_order_relaxed)) {
      return false;
    }
    chunk[0] = head ^ mark;  // So that it is no pointer to whatever reads it.
    chunk[1] = mark;
    head = (head & ~(kOneChunk - 1)) + kOneChunk + address;
    return true;
  }

  void GiveAll(void (*free)(void*)) {
    for (size_t bytes = kSmallestChunk; bytes <= kLargestChunk; bytes += 16) {
      while (uint64_t* chunk = Take(bytes)) free(chunk);
    }
  }

 private:
  // A signal handler that interrupts one and allocates goes to glibc, past the half-changed list.
  class Change {
   public:
    explicit Change(bool& flag) : flag_(flag) {
      flag_ = true;
      std::atomic_signal_fence(std::memory_order_seq_cst);
    }
    Change(const Change&) = delete;
    Change& operator=(const Change&) = delete;
    ~Change() {
      std::atomic_signal_fence(std::memory_order_seq_cst);
      flag_ = false;
    }

   private:
    bool& flag_;
  };

  static constexpr size_t kInOtherArena = 4;
  static constexpr size_t kSmallestChunk = 32;
  static constexpr size_t kLargestChunk = kLargestRequest + 8;
  static constexpr uint64_t kMostOfASize = 16;

  // A head has its list's length above the address of the first chunk.
  static constexpr uint64_t kOneChunk = uint64_t{1} << 48;
  std::array<uint64_t, kLargestChunk / 16 + 1> heads_;
  bool is_changing_;
};

}  // namespace vramtrace::snapshot
