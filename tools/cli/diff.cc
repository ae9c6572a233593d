#include "tools/cli/commands.h"
#include "tools/cli/progress_bar.h"
#include "tracker/analysis/pipeline/analyzer.h"

namespace vramtrace::cli {

int Diff(const std::string& before, const std::string& after, const PrintOptions& options) {
  ProgressBar bar("comparing");
  const absl::StatusOr<analysis::Result> result = analysis::Analyzer().Diff(before, after);
  bar.Stop();
  return Print(result, options, {after, before});
}

}  // namespace vramtrace::cli
