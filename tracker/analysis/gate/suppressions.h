// The findings that a project accepts, one id or pattern to a line. docs/gate.md has the syntax.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tracker/analysis/result/finding.h"

namespace vramtrace::gate {

inline constexpr size_t kMaxSuppressionsBytes = 1 << 20;
inline constexpr size_t kMaxPatternBytes = 1000;

struct Suppression {
  // kAny is a holder, the owner or the site.
  enum Field : uint8_t { kId, kHolder, kOwner, kSite, kStack, kRule, kVerdict, kDevice, kAny };
  Field field = kAny;
  std::string pattern;
  std::string place;  // As in "known.txt:3".
};

// `name` is the file's, for places and errors.
absl::StatusOr<std::vector<Suppression>> ParseSuppressions(std::string_view text,
                                                           const std::string& name);
absl::StatusOr<std::vector<Suppression>> ReadSuppressions(const std::string& path);

struct Acceptance {
  std::vector<const Suppression*> lines;  // Those that match.
  double share = 0;                       // Of the finding's bytes.
};

// A site or a stack accepts only the bytes that were made there, and any other field all of them.
Acceptance Accept(const std::vector<Suppression>& suppressions, const analysis::Finding& finding);

}  // namespace vramtrace::gate
