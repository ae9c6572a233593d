// A job's ranks on one screen.
#pragma once

#include "tracker/analysis/ranks/ranks.h"
#include "tracker/report/text/page.h"

namespace vramtrace::report {

void PrintJob(Page& page, const analysis::Job& job);

}  // namespace vramtrace::report
