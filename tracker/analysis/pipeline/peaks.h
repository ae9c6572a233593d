// Each device's peak of live bytes, and for a healthy run what was in it.
#pragma once

#include "tracker/analysis/result/result.h"
#include "tracker/read/records/history.h"
#include "tracker/read/run/loader.h"

namespace vramtrace::analysis {

// `log` is null if it cannot be read whole. Call it once the findings are final.
void AddPeaks(run::Loader& loader, const format::History* log, ProcessResult& result);

}  // namespace vramtrace::analysis
