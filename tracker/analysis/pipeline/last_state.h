// Judges a run by its last allocation. The snapshots may be from before that, as in a process that
// was killed, or from after the program let go of everything, as when main() has returned.
#pragma once

#include "tracker/analysis/result/result.h"
#include "tracker/read/records/history.h"
#include "tracker/read/run/loader.h"

namespace vramtrace::analysis {

// Adds what had piled up outside the folds by then, and clears what had been given back.
void AddLastState(run::Loader& loader, const format::History& log, ProcessResult& result);

}  // namespace vramtrace::analysis
