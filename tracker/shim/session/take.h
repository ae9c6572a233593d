// Takes a snapshot. Its holder graph is searched for and written by a copy of the process, or in
// place where there can be none. Call these inside Guarded().
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "tracker/shim/heap/raw_graph.h"
#include "tracker/shim/recorder/fold_recorder.h"
#include "tracker/shim/session/pending.h"

namespace vramtrace::session {

struct Scenery {
  recorder::Surroundings surroundings;
  std::vector<format::Pool> pools;
};

Scenery LookAround();
std::vector<format::Pool> LivePools();

// The state now, but for the blocks and the graph. See SnapshotRecorder::Begin.
format::Snapshot BeginSnapshot(uint32_t ending_fold, const Scenery& scenery,
                               size_t skipped_folds = 0);

// The blocks whose ids are in [first, end) can be in a finding.
struct Interest {
  uint64_t first = 0;
  uint64_t end = UINT64_MAX;
};

// A snapshot that the program asks for may be compared with any later one, whose findings can then
// have any block from `first_block` on.
void WidenInterest(uint64_t first_block);
Interest Widened(Interest interest);

bool NeedsHolders(Interest interest);

struct Request {
  format::Snapshot snapshot;  // As it was begun.
  std::string file;           // Empty for the usual name.
  Interest interest;
  bool wants_holders = true;  // If any block needs them.
  uintptr_t subject = 0;      // A Python object whose holders are wanted too.
  // These two may run in the copy. The first may drop blocks before the search. The second runs
  // unless a graph is needed and cannot be had, and what it returns is the snapshot's answer.
  std::function<void(format::Snapshot&)> select;
  std::function<std::string(format::Snapshot&, heap::NodeId subject)> finish;
};

// Logs the end of the snapshot's fold, if it has one.
std::shared_ptr<PendingSnapshot> Take(Request request);

}  // namespace vramtrace::session
