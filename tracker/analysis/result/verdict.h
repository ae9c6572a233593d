// What can be done about a block that is still allocated, and how sure that is.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace vramtrace::analysis {

enum class Verdict : uint8_t {
  kRetained,     // A variable reaches it.
  kCollectable,  // Only garbage does, which gc.collect() frees.
  kLeaked,       // Nothing does, and no collection frees it.
  kLibrary,      // A library keeps it for itself.
  kUnknown,
};
inline constexpr std::array<std::string_view, 5> kVerdictNames = {"retained", "collectable",
                                                                  "leaked", "library", "unknown"};

inline std::string_view NameOf(Verdict verdict) {
  return kVerdictNames[static_cast<size_t>(verdict)];
}

enum class Confidence : uint8_t {
  kCertain,  // Every step is a reference that is known to count.
  kLikely,   // Some steps rest on a pointer that was found in memory, or on not finding one.
  kWeak,     // The evidence allows another reading. A remark says which.
};

}  // namespace vramtrace::analysis
