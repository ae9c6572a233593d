#include "tracker/report/text/boundary.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace vramtrace::report {
namespace {

constexpr size_t kMostBoundaries = 3;

}  // namespace

void PrintBoundaries(Page& page, const analysis::ProcessResult& process) {
  if (process.is_diff) return;
  if (const uint64_t steps = process.steps.count; steps > 1) {
    page.Wrapped(
        "steps: ",
        absl::StrCat("No loop over models was found. The run had ",
                     process.folds.empty() ? "at least " : "", steps, " steps, each ",
                     process.steps.is_forward ? "one call of a model." : "one backward pass."));
  }
  std::vector<std::string> boundaries;
  for (const format::Fold& fold : process.folds) {
    if (!fold.boundary.empty() && boundaries.size() <= kMostBoundaries &&
        std::find(boundaries.begin(), boundaries.end(), fold.boundary) == boundaries.end())
      boundaries.push_back(fold.boundary);
  }
  if (boundaries.empty()) return;
  if (boundaries.size() > kMostBoundaries) boundaries.back() = "at other places";
  page.Wrapped("folds: ", absl::StrCat(process.folds.size(), " found, one each time that ",
                                       absl::StrJoin(boundaries, ", or "),
                                       ". To mark others, use --fold; for none, --no-find-folds."));
}

}  // namespace vramtrace::report
