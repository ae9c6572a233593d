// What --timing adds to the text report. Without it, these print nothing.
#pragma once

#include <string>

#include "tracker/analysis/timing/timing.h"
#include "tracker/report/text/page.h"

namespace vramtrace::report {

const char* MeaningOf(analysis::Limit limit, const analysis::TimeResult& time);
std::string LimitLabel(const analysis::TimeResult& time);
std::string TimingHeadline(const analysis::TimeResult& time);
std::string BatchSentence(const analysis::BatchRoom& batch);

void PrintTiming(Page& page, const analysis::ProcessResult& process);

// A row for each rank, and the whole answer for the one whose GPU is idlest.
void PrintTimingOfRanks(Page& page, const analysis::Result& result);

}  // namespace vramtrace::report
