// The process's mappings, as the kernel shows them.
#pragma once

#include <cstdint>
#include <vector>

#include "tracker/shim/runtime/address.h"

namespace vramtrace::heap {

struct Mapping {
  Range range;
  bool is_anonymous = false;
  bool is_main_heap = false;
  bool is_main_stack = false;
};

// Those that are writable and private.
class MemoryMap {
 public:
  MemoryMap();

  const std::vector<Mapping>& mappings() const { return mappings_; }
  const Mapping* Find(uintptr_t address) const;

 private:
  std::vector<Mapping> mappings_;
};

// Which pages have been touched. Reading the others would take time and page tables, for zeros.
class UsedPages {
 public:
  UsedPages();
  UsedPages(const UsedPages&) = delete;
  UsedPages& operator=(const UsedPages&) = delete;
  ~UsedPages();

  // The first address of `range` in a page that may be resident or swapped out, or else its end.
  uintptr_t FirstUsed(Range range);

 private:
  int fd_;
  uintptr_t first_page_ = 0;
  std::vector<uint64_t> entries_;  // Of pagemap, from that page on.
};

}  // namespace vramtrace::heap
