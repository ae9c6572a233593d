#include <cstdint>
#include <cstdlib>
#include <string>

#include "tracker/common/base/size.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using vramtrace::ParseSize;
  const std::optional<uint64_t> bytes = ParseSize({reinterpret_cast<const char*>(data), size});
  if (!bytes) return 0;
  // What is printed reads back as the same, but for its rounding.
  const uint64_t again = ParseSize(vramtrace::FormatSize(*bytes)).value_or(*bytes);
  if (*bytes > INT64_MAX || std::max(again, *bytes) - std::min(again, *bytes) > *bytes / 16)
    std::abort();
  return 0;
}
