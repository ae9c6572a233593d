// Reads much of this process's memory, in small pieces, without faulting.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "tracker/base/safe_read.h"

namespace vramtrace::snapshot {

class Window {
 public:
  static constexpr size_t kWords = 8 << 10;

  // Up to `count` words at the aligned `address`: fewer if it is over kWords, or they are
  // unreadable. They stay valid until the next call.
  std::span<const uint64_t> Read(uintptr_t address, size_t count) {
    const size_t first = address / 8 % kPageWords;
    if (pages_.empty() || first + count > kPageWords)
      return {words_.data(), SafeRead(address, words_.data(), std::min(count, kWords) * 8) / 8};
    const uintptr_t start = address - first * 8;
    Page& page = pages_[start / sizeof(Page::words) % kCachedPages];
    if (page.start != start) {
      page.start = SafeRead(start, page.words.data(), sizeof page.words) != 0 ? start : 0;
      if (page.start == 0) return {};
    }
    return {&page.words[first], count};
  }

  // Later reads see what has changed.
  void Forget() {
    for (Page& page : pages_) page.start = 0;
  }

 private:
  static constexpr size_t kPageWords = 512;
  static constexpr size_t kCachedPages = 256;
  struct Page {
    uintptr_t start = 0;
    std::array<uint64_t, kPageWords> words;
  };

  std::vector<uint64_t> words_ = std::vector<uint64_t>(kWords);
  // Where each read is a system call.
  std::vector<Page> pages_ = std::vector<Page>(IsReadingDirectly() ? 0 : kCachedPages);
};

}  // namespace vramtrace::snapshot
