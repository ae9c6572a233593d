// Reads this process's memory without faulting. It caches pages, since most reads are small.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "tracker/shim/arch/linux.h"
#include "tracker/shim/runtime/safe_read.h"

namespace vramtrace::heap {

class PageReader {
 public:
  static constexpr size_t kWords = 8 << 10;

  // Up to `count` words at the aligned `address`: fewer if it is over kWords, or they are
  // unreadable. They stay valid until the next call.
  std::span<const uint64_t> Read(uintptr_t address, size_t count) {
    const size_t first = address / 8 % kPageWords;
    if (first + count > kPageWords || address < kPageBytes)
      return {words_.data(), SafeRead(address, words_.data(), std::min(count, kWords) * 8) / 8};
    const uintptr_t page = address - first * 8;
    const size_t slot = page / kPageBytes % kKnownPages;
    uint64_t* const copy = copies_.empty() ? nullptr : &copies_[slot * kPageWords];
    if (pages_[slot] != page) {
      const size_t bytes =
          copy != nullptr ? SafeRead(page, copy, kPageBytes) : SafeRead(address, words_.data(), 8);
      pages_[slot] = bytes != 0 ? page : 0;
      if (bytes == 0) return {};
    }
    return {copy != nullptr ? copy + first : reinterpret_cast<const uint64_t*>(address), count};
  }

  // Later reads see what has changed.
  void Forget() { std::ranges::fill(pages_, 0); }

 private:
  static constexpr size_t kPageBytes = arch::kPageBytes;
  static constexpr size_t kPageWords = kPageBytes / 8;
  static constexpr size_t kKnownPages = 512;

  std::vector<uint64_t> words_ = std::vector<uint64_t>(kWords);
  std::vector<uintptr_t> pages_ = std::vector<uintptr_t>(kKnownPages);  // That could be read.
  // Empty in a copy of the process, which reads in place, since no other thread can unmap a page.
  std::vector<uint64_t> copies_ =
      std::vector<uint64_t>(IsReadingDirectly() ? 0 : kKnownPages * kPageWords);
};

}  // namespace vramtrace::heap
