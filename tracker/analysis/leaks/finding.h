// A finding: blocks that have one cause, with their holders and the fix.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tracker/analysis/leaks/verdict.h"
#include "tracker/common/format/records.h"

namespace vramtrace::analysis {

using rules::Verdict;

enum class Confidence : uint8_t {
  kCertain,  // Every step is a reference that is known to count.
  kLikely,   // Some rest on a pointer found in memory, or on not finding one. Nothing speaks
             // against.
  kWeak,     // The evidence allows another reading. A remark says which.
};

struct Frame {
  std::string function;  // Each is empty, or 0, if unknown.
  std::string file;
  uint32_t line = 0;
  std::string module;  // The binary, for a native frame.
  std::string source;  // The line's text.
  bool is_python = false;
  bool is_user = false;
};

struct Step {
  std::string text;    // Such as "Trainer.model".
  std::string detail;  // What it leads to.
};

struct Path {
  enum Kind : uint8_t { kFromRoot, kCycle, kLost };
  Kind kind = kFromRoot;
  std::vector<Step> steps;
  std::optional<size_t> cut;  // The step to cut.
  bool is_branch = false;     // It shares the cut of an earlier path, and leads to other blocks.
};

inline constexpr size_t kRoleCount = 7;
using BytesByRole = std::array<uint64_t, kRoleCount>;

struct Site {
  Frame frame;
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
  std::optional<int64_t> bytes_per_fold;
  bool is_steady = true;  // If not, that is of the last fold alone: its device swings.
  std::optional<int64_t> bytes_per_step;  // Only where there are no folds.
  std::vector<int> folds;                 // In which its blocks were allocated, from 0.
  std::string owner;
  std::string what;  // Such as "weights and gradients of Net".
  std::vector<Path> holders;
  std::optional<uint64_t> bytes_freed_by_cut;  // By cutting every marked step.
  std::vector<Frame> stack;                    // Of its main site, innermost first.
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
