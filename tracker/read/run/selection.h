// Chooses the processes of a run that are worth a reader's time. Launchers and data loader workers
// inherit the tracker and the rank, and mostly are not.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tracker/read/records/reader.h"
#include "tracker/read/records/replay.h"

namespace vramtrace::run {

struct Traits {
  format::Process process;
  bool has_folds = false;  // Marked or found.
  bool has_whole_run = false;
  bool has_oom = false;
  bool is_loader = false;   // A worker of PyTorch's DataLoader.
  bool has_failed = false;  // Its tracker or its log did, so what it went on to hold is not known.
  uint64_t card_peak = 0;
  uint64_t held = 0;  // At its end, or now.
};

// The first is for a process that exited, and the second for any.
Traits TraitsOf(const format::LogSummary& log);
Traits TraitsOf(const format::LogState& log);

// Whether it is shown whatever else the run has.
bool IsOfNote(const Traits& traits);

struct Choice {
  size_t index = 0;
  bool is_rank = false;  // It is the one process that stands for its rank.
};

// The ranks in order, then the others: those with folds first, and then as they started.
std::vector<Choice> Choose(std::span<const Traits> processes);

}  // namespace vramtrace::run
