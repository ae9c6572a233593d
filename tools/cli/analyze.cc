#include <cstdio>

#include "tools/cli/commands.h"
#include "tracker/recording/recording.h"
#include "tracker/report/report.h"

namespace vramtrace::cli {

int Analyze(const std::string& path) {
  absl::StatusOr<analysis::Result> result = recording::Reader().Report(path);
  if (!result.ok()) return Fail(std::string(result.status().message()));
  // The reader is that very process, which needs no telling that it still runs.
  const std::string json = report::ToJson(*result);
  for (analysis::ProcessResult& process : result->processes) process.is_complete = true;
  const std::string output = json + '\0' + report::ToText(*result, false);
  return std::fwrite(output.data(), 1, output.size(), stdout) == output.size() ? 0 : kUsageError;
}

}  // namespace vramtrace::cli
