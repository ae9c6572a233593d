// The text report on one process.
#pragma once

#include "tracker/analysis/result/result.h"
#include "tracker/report/text/page.h"

namespace vramtrace::report {

void PrintProcess(Page& page, const analysis::ProcessResult& process);

}  // namespace vramtrace::report
