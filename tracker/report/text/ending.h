// What a process that did not exit held where its log stops.
#pragma once

#include <string>

#include "tracker/analysis/result/result.h"
#include "tracker/report/text/page.h"

namespace vramtrace::report {

// As in "45 s" and "2 h 05 min".
std::string DurationText(uint64_t microseconds);

// As in "in fold 3" and "after fold 2". Empty if it has no folds.
std::string PlaceText(const std::vector<format::Fold>& open, size_t finished);

// As in "train.py:12", with the line's text or the function after it.
std::string SiteText(const symbols::SourceFrame& site);

// As in "Net: weight, gradient". Blocks with no owner go by their site.
std::string OwnerText(const analysis::LiveGroup& group);

// `who` begins a sentence. It prints at most `most_rows` owners, and as many sites.
void PrintEnding(Page& page, const analysis::ProcessResult& process, const std::string& who,
                 size_t most_rows);

}  // namespace vramtrace::report
