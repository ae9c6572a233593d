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

// The blocks of a finding that one chain of calls made.
struct StackTotal {
  std::vector<SourceFrame> stack;
  uint64_t bytes = 0;
};

// How the program let go of a model.
struct Release {
  std::string variable;
  SourceFrame built_at;
  uint32_t deleted_at = 0;  // The line in that file, or 0 if it was replaced or left its scope.
};

struct Finding {
  bool piles_up() const { return bytes_per_fold > 0 || bytes_per_step > 0; }
  // Whether it is a leak of either kind.
  bool is_fault() const { return piles_up() || verdict == Verdict::kLeaked; }

  std::string id;
  Verdict verdict = Verdict::kUnknown;
  Confidence confidence = Confidence::kCertain;
  format::Device device = 0;
  uint64_t bytes = 0;
  size_t blocks = 0;
  std::optional<int64_t> bytes_per_fold;  // 0 unless it piles up.
  bool is_steady = true;  // If not, that is a mean over folds of which only some added to it.
  std::optional<int64_t> bytes_per_step;  // Only outside folds.
  bool is_by_model_call = false;   // Those steps are calls of a model, and not backward passes.
  std::optional<Release> release;  // It is a model that was let go of, and is still held.
  bool is_in_use = false;          // The run was judged, and this is no fault.
  std::vector<int> folds;          // In which its blocks were allocated, from 0.
  std::string owner;
  std::string what;  // Such as "weights and gradients of Net".
  std::vector<Path> holders;
  std::optional<uint64_t> bytes_freed_by_cut;  // By cutting every marked step.
  std::vector<SourceFrame> stack;              // Of its main site, innermost first.
  bool predates_tracking = false;              // That is why it has no stack.
  std::vector<Site> sites;                     // The largest.
  std::vector<StackTotal> origins;             // Of a fault, for suppressions. The largest.
  std::vector<Item> items;                     // The largest.
  std::vector<std::string> remarks;
  std::string rule;
  std::string fix;  // Empty for memory that is in use.
  std::vector<uint64_t> block_ids;
};

inline constexpr std::array<const char*, kRoleCount> kRoleNames = {
    "other", "weight", "gradient", "buffer", "optimizer_state", "activation", "input"};

}  // namespace vramtrace::analysis
