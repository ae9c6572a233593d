// From snapshots to findings. These are pure functions: the snapshots carry their own names.
// Witnesses speak for the snapshot that is reported on, if it has no holder graph.
#pragma once

#include "tracker/analysis/leaks/scope.h"
#include "tracker/analysis/leaks/witnesses.h"
#include "tracker/analysis/pipeline/result.h"
#include "tracker/common/format/snapshot.h"

namespace vramtrace::analysis {

// What was allocated since the first fold began and lives in `last`. `previous` is the snapshot of
// the fold before, or null if there is none or it cannot be had.
ProcessResult AnalyzeFolds(const format::Snapshot& last, const format::Snapshot* previous,
                           const Witnesses& witnesses = {});

// What `after` holds and `before` did not. Snapshots of two runs are compared site by site.
ProcessResult AnalyzeDifference(const format::Snapshot& before, const format::Snapshot& after,
                                const Witnesses& witnesses = {});

// What lives in `snapshot` of the blocks in `scope`, such as one fold's, whatever came before them.
ProcessResult AnalyzeScope(const format::Snapshot& snapshot, const Scope& scope,
                           const Witnesses& witnesses = {});

bool IsSameProcess(const format::Process& a, const format::Process& b);

}  // namespace vramtrace::analysis
