#include "tracker/snapshot/memory_map.h"

#include <algorithm>
#include <charconv>
#include <string>
#include <string_view>

#include "tracker/base/safe_read.h"

namespace vramtrace::snapshot {

MemoryMap::MemoryMap() {
  // The process's own file is empty once the main thread has exited.
  const std::string text = ReadProcFile("/proc/thread-self/maps");
  // Each line is: begin-end permissions offset device inode [name]
  for (size_t start = 0, end = 0; (end = text.find('\n', start)) != text.npos; start = end + 1) {
    const std::string_view line(text.data() + start, end - start);
    Mapping mapping;
    const char* next = std::from_chars(line.begin(), line.end(), mapping.range.begin, 16).ptr;
    next = std::from_chars(next + 1, line.end(), mapping.range.end, 16).ptr;
    if (!std::string_view(next, line.end()).starts_with(" rw-p")) continue;
    mapping.is_anonymous = line.find('/') == std::string_view::npos;
    mapping.is_main_heap = line.ends_with("[heap]");
    mapping.is_main_stack = line.ends_with("[stack]");
    // fork and madvise split the heap into several.
    if (mapping.is_main_heap && !mappings_.empty() && mappings_.back().is_main_heap &&
        mappings_.back().range.end == mapping.range.begin) {
      mappings_.back().range.end = mapping.range.end;
    } else {
      mappings_.push_back(mapping);
    }
  }
}

const Mapping* MemoryMap::Find(uintptr_t address) const {
  const auto found = std::partition_point(mappings_.begin(), mappings_.end(),
                                          [&](const Mapping& m) { return m.range.end <= address; });
  return found != mappings_.end() && found->range.Contains(address) ? &*found : nullptr;
}

}  // namespace vramtrace::snapshot
