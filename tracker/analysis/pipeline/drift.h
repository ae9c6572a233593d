// The note on a recording whose totals differ from the allocator's own.
#pragma once

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "tracker/common/base/size.h"
#include "tracker/common/format/records.h"

namespace vramtrace::analysis {

inline constexpr char kDriftOpening[] = "The totals have drifted, so the figures for ";
inline constexpr char kDriftAmount[] = " may be off by ";

inline std::string DriftNote(format::Device device, uint64_t recorded, uint64_t counted) {
  return absl::StrCat(kDriftOpening, format::DeviceName(device), kDriftAmount,
                      FormatSize(std::max(recorded, counted) - std::min(recorded, counted)),
                      ". LibTorch counts ", counted, " bytes allocated there, and this recording ",
                      recorded, ".");
}

// The bytes that such a note gives, or 0 for any other.
inline uint64_t DriftIn(std::string_view note) {
  const size_t at = note.find(kDriftAmount);
  if (!note.starts_with(kDriftOpening) || at == std::string_view::npos) return 0;
  note.remove_prefix(at + sizeof kDriftAmount - 1);
  return ParseSize(note.substr(0, note.find(". "))).value_or(UINT64_MAX);
}

}  // namespace vramtrace::analysis
