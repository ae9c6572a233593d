// A finding: blocks that have one cause, with their holders and the fix.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tracker/analysis/result/path.h"
#include "tracker/analysis/result/verdict.h"
#include "tracker/common/format/records.h"
#include "tracker/read/symbols/source_frame.h"

namespace vramtrace::analysis {

using symbols::SourceFrame;

inline constexpr size_t kRoleCount = 7;
using BytesByRole = std::array<uint64_t, kRoleCount>;

struct Site {
  SourceFrame frame;
  uint64_t bytes = 0;
};

// One of a finding's blocks.
struct Item {
  uint64_t bytes = 0;
  std::string name;  // Such as "Net.encoder.weight".
  format::Role role = format::Role::kUnknown;
  std::string shape;  // Such as "float32[1024, 512]".
  int fold = 0;
};

struct Finding {
  std::string id;
  Verdict verdict = Verdict::kUnknown;
  Confidence confidence = Confidence::kCertain;
  format::Device device = 0;
  uint64_t bytes = 0;
  size_t blocks = 0;
  std::optional<int64_t> bytes_per_fold;  // 0 unless it piles up.
  bool is_steady = true;  // If not, that is a mean over folds of which only some added to it.
  std::optional<int64_t> bytes_per_step;  // Only where there are no folds.
  std::vector<int> folds;                 // In which its blocks were allocated, from 0.
  std::string owner;
  std::string what;  // Such as "weights and gradients of Net".
  std::vector<Path> holders;
  std::optional<uint64_t> bytes_freed_by_cut;  // By cutting every marked step.
  std::vector<SourceFrame> stack;              // Of its main site, innermost first.
  bool predates_tracking = false;              // That is why it has no stack.
  std::vector<Site> sites;                     // The largest.
  std::vector<Item> items;                     // The largest.
  std::vector<std::string> remarks;
  std::string rule;
  std::string fix;
  std::vector<uint64_t> block_ids;
};

inline constexpr std::array<const char*, kRoleCount> kRoleNames = {
    "other", "weight", "gradient", "buffer", "optimizer_state", "activation", "input"};

}  // namespace vramtrace::analysis
