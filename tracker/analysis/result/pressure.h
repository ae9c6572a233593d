// What an analysis concludes about a full card: its ledger, and why an allocation failed.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tracker/analysis/result/finding.h"
#include "tracker/common/format/pressure.h"

namespace vramtrace::analysis {

struct LedgerRow {
  // Up to kRemainder they add up to the process's memory, and all together to the card's.
  enum Kind : uint8_t {
    kTensors,
    kCache,
    kFragmentation,
    kGraphPools,
    kAllocator,
    kContext,
    kRemainder,
    kProcess,
    kElsewhere,  // In use on the card, and in no process's figure.
  };
  Kind kind = kTensors;
  int64_t bytes = 0;
  std::string name;  // Of the allocator or the process.
  uint32_t pid = 0;
};

// A library's pool on one device.
struct PoolUse {
  std::string name;
  std::string trim;  // The call that returns what is `reclaimable`, or empty if it has none.
  uint64_t used = 0;
  uint64_t reserved = 0;
  uint64_t reclaimable = 0;
  uint64_t rounding = 0;   // The part of `used` that was not asked for, where that is known.
  bool is_library = true;  // Or else the driver's own.
  bool is_managed = false;
};

// The memory of an allocator that does not show what is in it.
struct OpaquePool {
  std::string name;
  uint64_t bytes = 0;
};

struct Ledger {
  format::Card card;
  std::vector<LedgerRow> rows;
  std::optional<SourceFrame> stray_context;  // Where a context that is never used was made.
};

// In the order in which they are tried.
enum class Cause : uint8_t {
  kCollectable,
  kLeaked,
  kRetained,
  kLibrary,
  kOtherAllocator,
  kOtherProcess,
  kFragmentation,
  kWorkingSet,
};

inline constexpr std::array<const char*, 8> kCauseNames = {
    "collectable",     "leaked",        "retained",      "library",
    "other_allocator", "other_process", "fragmentation", "working_set"};

// What removing one cause would do.
struct Remedy {
  Cause cause = Cause::kWorkingSet;
  uint64_t bytes = 0;
  bool fits = false;
};

// The live blocks from one site that keep partly free segments from being returned.
struct Pin {
  std::vector<SourceFrame> stack;
  uint64_t bytes = 0;
  uint64_t pinned_bytes = 0;  // What is free in those segments.
};

// A part of the memory that the work itself needs.
struct WorkingPart {
  std::string model;
  format::Role role = format::Role::kUnknown;
  std::string layer;
  SourceFrame site;  // Of its newest block.
  uint64_t bytes = 0;
};

// The part of a step that makes an allocation.
enum class Phase : uint8_t { kOther, kForward, kBackward, kOptimizer };
inline constexpr std::array<const char*, 4> kPhaseNames = {"other", "forward", "backward",
                                                           "optimizer"};

// What a first step that ran out had yet to allocate. The sizes are estimates.
struct StepAhead {
  Phase phase = Phase::kOther;  // That it was in.
  // The numbered layers that the forward pass was among, such as "GPT.blocks", if it was.
  std::string container;
  uint32_t layers_left = 0;
  uint32_t layers = 0;
  uint64_t activations = 0;
  uint64_t gradients = 0;  // If every weight is trained.
  uint64_t optimizer_state = 0;
  std::string optimizer;  // Its class, or empty if none was found.
};

struct OomResult {
  format::Oom record;
  std::optional<int> fold;             // That was open, from 0.
  bool is_in_first_step = false;       // So it is not known how much more the step would need.
  Phase phase = Phase::kOther;         // Of the request.
  bool follows_backward_pass = false;  // One has begun, at least.
  bool was_survived = false;
  uint64_t needed = 0;  // The request as the allocator rounds it, or a guess if it is not known.
  Cause cause = Cause::kWorkingSet;
  Confidence confidence = Confidence::kCertain;
  bool needs_several = false;    // No cause's removal would do alone.
  std::vector<Remedy> remedies;  // Of the causes that hold anything.
  uint64_t working_bytes = 0;
  bool would_expandable_help = false;
  std::string allocator_settings;
  std::string fold_word = "fold";
  std::string fold_name;
  std::vector<SourceFrame> stack;
  std::vector<std::string> remarks;
  std::string fix;
  std::optional<StepAhead> ahead;
  std::string fit_command;  // If a smaller batch may be the cure.
  // Of a long series, only some have these.
  std::vector<Finding> findings;  // Those of the cause, largest first.
  std::vector<Pin> pins;
  std::vector<WorkingPart> working_set;
  std::optional<Ledger> ledger;
};

}  // namespace vramtrace::analysis
