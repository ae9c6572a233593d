// Says what the tracker took for a fold or a step, where nobody marked any.
#pragma once

#include "tracker/analysis/result/result.h"
#include "tracker/report/text/page.h"

namespace vramtrace::report {

void PrintBoundaries(Page& page, const analysis::ProcessResult& process);

}  // namespace vramtrace::report
