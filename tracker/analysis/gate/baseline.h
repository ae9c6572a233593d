// What an earlier run left, by finding. A gate that has one counts only what goes beyond it.
#pragma once

#include <cstdint>
#include <cstdio>
#include <map>
#include <string>

#include "absl/status/statusor.h"

namespace vramtrace::gate {

inline constexpr uint64_t kMaxBaselineBytes = uint64_t{4} << 30;
inline constexpr size_t kMaxBaselineDepth = 64;
inline constexpr size_t kMaxBaselineIds = 1'000'000;

// One process's findings with one id.
struct Amount {
  int64_t growth = 0;  // For each fold, or else for each step.
  int64_t leaked = 0;
  int64_t folds = 0;  // The process's.
  int64_t bytes = 0;  // All that has piled up or leaked. A baseline does not keep it.
};

using Amounts = std::map<std::string, Amount>;

// Keeps the most that any process has of each.
void Merge(const Amounts& process, Amounts& baseline);

// Takes what `report --json` prints, and keeps nothing but the amounts, since that may be large.
absl::StatusOr<Amounts> ParseBaseline(FILE* file, const std::string& name);
absl::StatusOr<Amounts> ReadBaseline(const std::string& path);

}  // namespace vramtrace::gate
