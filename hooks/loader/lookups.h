// Lets an option wrap the functions that the program looks up, by dlsym or cuGetProcAddress, so
// that they have no wrapper at all without it.
#pragma once

namespace vramtrace::loader {

struct LookupFilter {
  bool (*wants)(const char* name) = nullptr;
  void* (*wrap)(const char* name, void* found) = nullptr;
};

// Set at start-up, or not at all.
inline constinit LookupFilter lookup_filter;

inline bool IsFiltered(const char* name) {
  return lookup_filter.wants != nullptr && name != nullptr && lookup_filter.wants(name);
}

}  // namespace vramtrace::loader
