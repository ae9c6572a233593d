// What a gate could not see, or does not count. report/text/gaps.cc puts each into words.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "tracker/analysis/result/result.h"
#include "tracker/analysis/summary/answer.h"

namespace vramtrace::gate {
namespace gap {

struct NothingRecorded {};

// PyTorch's own snapshots have no folds and no holders.
struct NotARun {};

// The recording does not have all that the process did.
struct PartOfProcess {
  const analysis::ProcessResult* process = nullptr;
  analysis::Blindness cause = analysis::Blindness::kNotEnded;
};

struct UnknownHolders {
  const analysis::ProcessResult* process = nullptr;
  int64_t bytes = 0;
};

struct MissingRanks {
  std::vector<int32_t> ranks;
};

// --fold was given, and the run has only the fold that stands for all of it.
struct NoFoldMarked {
  std::string function;
};

struct UnusedSuppressions {
  std::vector<std::string> places;
};

}  // namespace gap

using Gap = std::variant<gap::NothingRecorded, gap::NotARun, run::Unreadable,
                         analysis::note::MarkUnmatched, gap::PartOfProcess, gap::UnknownHolders,
                         gap::MissingRanks, gap::NoFoldMarked, gap::UnusedSuppressions>;

}  // namespace vramtrace::gate
