// Growth is that of the last fold, so a leak in every second or tenth fold may show none.
#pragma once

#include "tracker/analysis/result.h"

namespace vramtrace::analysis {

// Whether several folds added to the finding, though the last did not.
inline bool GrowsUnevenly(const Finding& finding, const ProcessResult& process) {
  return finding.verdict != Verdict::kLibrary && finding.bytes_per_fold == 0 &&
         finding.folds.size() >= 3 && finding.folds.back() + 1 < std::ssize(process.folds);
}

}  // namespace vramtrace::analysis
