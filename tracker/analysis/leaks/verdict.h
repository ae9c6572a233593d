#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace vramtrace::rules {

enum class Verdict : uint8_t { kRetained, kCollectable, kLeaked, kLibrary, kUnknown };

inline constexpr std::array<std::string_view, 5> kVerdictNames = {"retained", "collectable",
                                                                  "leaked", "library", "unknown"};

inline std::string_view NameOf(Verdict verdict) {
  return kVerdictNames[static_cast<size_t>(verdict)];
}

}  // namespace vramtrace::rules
