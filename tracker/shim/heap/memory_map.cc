#include "tracker/shim/heap/memory_map.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <string>

#include "tracker/shim/arch/linux.h"
#include "tracker/shim/runtime/address.h"
#include "tracker/shim/runtime/proc_files.h"

namespace vramtrace::heap {

MemoryMap::MemoryMap() {
  ForEachMapping([&](Range range, std::string_view permissions, std::string_view name) {
    if (permissions != "rw-p" && permissions != "rwxp") return;
    const bool is_anonymous = !name.starts_with('/') || name.starts_with("/anon_hugepage");
    const Mapping mapping{range, is_anonymous, name == "[heap]", name == "[stack]"};
    // fork and madvise split the heap into several.
    if (mapping.is_main_heap && !mappings_.empty() && mappings_.back().is_main_heap) {
      mappings_.back().range.end = range.end;
    } else {
      mappings_.push_back(mapping);
    }
  });
}

const Mapping* MemoryMap::Find(uintptr_t address) const {
  const auto found = std::partition_point(mappings_.begin(), mappings_.end(),
                                          [&](const Mapping& m) { return m.range.end <= address; });
  return found != mappings_.end() && found->range.Contains(address) ? &*found : nullptr;
}

UsedPages::UsedPages() : fd_(open("/proc/thread-self/pagemap", O_RDONLY | O_CLOEXEC)) {}

UsedPages::~UsedPages() {
  if (fd_ >= 0) close(fd_);
}

uintptr_t UsedPages::FirstUsed(Range range) {
  constexpr size_t kMostEntries = 4096;
  constexpr uint64_t kResidentOrSwapped = uint64_t{3} << 62;
  for (uintptr_t page = range.begin / arch::kPageBytes; page * arch::kPageBytes < range.end;
       ++page) {
    if (page - first_page_ >= entries_.size()) {
      first_page_ = page;
      // What cannot be read counts as used.
      entries_.assign(std::min(range.end / arch::kPageBytes - page + 1, kMostEntries),
                      kResidentOrSwapped);
      [[maybe_unused]] const ssize_t ignored =
          pread(fd_, entries_.data(), entries_.size() * 8, static_cast<off_t>(page * 8));
    }
    if ((entries_[page - first_page_] & kResidentOrSwapped) != 0)
      return std::max(range.begin, page * arch::kPageBytes);
  }
  return range.end;
}

}  // namespace vramtrace::heap
