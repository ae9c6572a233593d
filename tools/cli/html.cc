#include "tracker/report/html/html.h"

#include <filesystem>
#include <fstream>

#include "absl/strings/match.h"
#include "tools/cli/commands.h"
#include "tools/cli/progress_bar.h"
#include "tracker/report/export/output.h"

namespace vramtrace::cli {
namespace {

// With its arguments swapped, the command would otherwise write over a recording.
bool WouldLoseData(const std::string& path) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error) || absl::EndsWithIgnoreCase(path, ".html") ||
      absl::EndsWithIgnoreCase(path, ".htm"))
    return false;
  std::string start(9, '\0');
  std::ifstream file(path);
  file.read(start.data(), std::ssize(start));
  return file.gcount() != 0 && !absl::EqualsIgnoreCase(start, "<!doctype");
}

}  // namespace

int WriteHtml(const analysis::Result& result, const html::Sources& sources,
              const std::string& file) {
  if (file.empty()) return Fail("--html needs the name of a file");
  if (file != "-" && WouldLoseData(file))
    return Fail(file + ": this file exists and is not a page; give --html another name");
  ProgressBar bar("drawing");
  const std::string page = html::ToHtml(result, sources, bar.progress());
  bar.Stop();
  exports::Output output(file);
  output.Write(page);
  const absl::Status status = output.Finish();
  return status.ok() ? 0 : Fail(std::string(status.message()));
}

}  // namespace vramtrace::cli
