// Lets the Python package mask what only it sees: tests' parameters, and notebooks' cells.
// vramtrace_py_version() covers these functions too.
#include <string>

#include "tracker/common/privacy/names.h"
#include "tracker/common/privacy/source.h"
#include "tracker/shim/runtime/guard.h"

namespace vramtrace::privacy {

#pragma GCC visibility push(default)
extern "C" {

int vramtrace_py_looks_like_name(const char* text) {
  bool is_name = false;
  Guarded([&] { is_name = LooksLikeName(text); });
  return is_name ? 1 : 0;
}

// Writes as much of the masked Python as fits, and returns its whole size.
size_t vramtrace_py_mask_source(const char* source, char* buffer, size_t capacity) {
  size_t size = 0;
  Guarded([&] {
    const std::string masked = MaskSource(source, Language::kPython);
    masked.copy(buffer, capacity);
    size = masked.size();
  });
  return size;
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace vramtrace::privacy
