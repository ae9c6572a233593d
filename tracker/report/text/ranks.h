// A job's ranks on one screen.
#pragma once

#include <string>
#include <vector>

#include "tracker/analysis/ranks/ranks.h"
#include "tracker/report/text/page.h"

namespace vramtrace::report {

// As in "rank 3" and "ranks 0-2, 5 and 17 more". The numbers are in order.
std::string RanksText(const std::vector<int32_t>& ranks, bool in_full);

void PrintJob(Page& page, const analysis::Job& job);

}  // namespace vramtrace::report
