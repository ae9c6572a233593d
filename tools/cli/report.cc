#include "tracker/report/report.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "tools/cli/commands.h"
#include "tracker/recording/recording.h"

namespace vramtrace::cli {

int Fail(std::string message) {
  std::replace(message.begin(), message.end(), '\n', ' ');
  std::fprintf(stderr, "vramtrace: %s\n", message.c_str());
  return kUsageError;
}

int Print(const absl::StatusOr<analysis::Result>& result, const PrintOptions& options) {
  if (!result.ok()) return Fail(std::string(result.status().message()));
  const std::string text =
      options.as_json ? report::ToJson(*result) : report::ToText(*result, options.in_full);
  if (std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
    return Fail(std::string("cannot write the report: ") + std::strerror(errno));
  }
  return 0;
}

int Report(const std::string& path, const PrintOptions& options) {
  return Print(recording::Reader().Report(path), options);
}

}  // namespace vramtrace::cli
