// The text report on one of PyTorch's own snapshots, or on two.
#pragma once

#include "tracker/analysis/summary/summary.h"
#include "tracker/report/text/page.h"

namespace vramtrace::report {

// `process.imported` is set.
void PrintImported(Page& page, const analysis::ProcessResult& process,
                   const analysis::Summary& summary);

}  // namespace vramtrace::report
