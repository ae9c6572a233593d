// The sentences that lead the text report, for the other forms to lead with too.
#pragma once

#include <string>

#include "tracker/analysis/ranks/ranks.h"
#include "tracker/analysis/result/result.h"

namespace vramtrace::report {

std::string DeviceHeadline(const analysis::ProcessResult& process,
                           const analysis::DeviceResult& device);
std::string OomHeadline(const analysis::OomResult& oom);
// As in "The process was killed or crashed in fold 3, 45 s in."
std::string EndingHeadline(const analysis::ProcessResult& process, const std::string& who);
std::string JobHeadline(const analysis::Job& job);

// As in "after gc.collect()".
std::string RemedyText(analysis::Cause cause);

// As in "live tensors".
std::string LedgerRowText(const analysis::LedgerRow& row, const format::Card& card);

}  // namespace vramtrace::report
