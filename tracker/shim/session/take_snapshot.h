// Takes a snapshot. Its holder graph is searched for and written by a copy of the process, or in
// place where there can be none. Call these inside Guarded().
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "tracker/shim/session/capacity.h"
#include "tracker/shim/session/snapshot_jobs.h"
#include "tracker/shim/session/snapshot_policy.h"

namespace vramtrace::session {

// The state now, but for the blocks and the graph. See SnapshotRecorder::Begin.
format::Snapshot BeginSnapshot(Occasion occasion, const DeviceReadings& readings,
                               uint32_t ending_fold = 0, size_t skipped_folds = 0);

// The blocks whose ids are in [first, end).
struct BlockRange {
  uint64_t first = 0;
  uint64_t end = UINT64_MAX;
};

// A snapshot that the program asks for may be compared with any later one, so from then on any
// block from `first_block` on can be in a finding. Reportable() extends a range to those.
void MakeReportableFrom(uint64_t first_block);
BlockRange Reportable(BlockRange range);

// Whether a snapshot whose findings come from `range` needs a holder graph.
bool NeedsGraph(BlockRange range);

struct SnapshotRequest {
  Clock::time_point start = Clock::now();  // Of the program's pause, which the policy is charged.
  format::Snapshot snapshot;               // From BeginSnapshot.
  std::string file;                        // Empty for the usual name.
  BlockRange reportable;                   // The blocks that can be in a finding.
  bool wants_graph = true;                 // If any block needs one.
  uintptr_t subject = 0;                   // A Python object whose holders are wanted too.
  // These two may run in the copy, so they can change nothing but the snapshot.
  std::function<void(format::Snapshot&)> select_blocks;
  std::function<void(format::Snapshot&)> annotate_graph;
};

// Logs the end of the snapshot's fold, if it has one.
std::shared_ptr<SnapshotJob> TakeSnapshot(SnapshotRequest request);

}  // namespace vramtrace::session
