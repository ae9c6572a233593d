// A sliding copy of this process's memory, for reading much of it in order without faulting.
#pragma once

#include <algorithm>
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
    count = std::min(count, kWords);
    if (address < begin_ || address + count * 8 > end_) {
      // Reading ahead saves system calls. After a long jump the next read is likely far away too.
      const size_t words = IsReadingDirectly()           ? count
                           : address - end_ < kWords * 2 ? kWords
                                                         : std::max<size_t>(count, 128);
      begin_ = address;
      end_ = address + SafeRead(address, words_.data(), words * 8);
    }
    return {words_.data() + (address - begin_) / 8, std::min(count, (end_ - address) / 8)};
  }

  void Forget() { begin_ = end_ = 0; }

 private:
  std::vector<uint64_t> words_ = std::vector<uint64_t>(kWords);
  uintptr_t begin_ = 0;
  uintptr_t end_ = 0;
};

}  // namespace vramtrace::snapshot
