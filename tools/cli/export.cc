#include "tracker/report/export/export.h"

#include <cstdio>

#include "tools/cli/commands.h"
#include "tools/cli/progress_bar.h"
#include "tracker/report/text/printable.h"

namespace vramtrace::cli {

int Export(const exports::Request& request) {
  ProgressBar bar("exporting");
  const absl::StatusOr<std::vector<std::string>> notes = exports::Export(request);
  bar.Stop();
  if (!notes.ok()) return Fail(std::string(notes.status().message()));
  for (const std::string& note : *notes)
    std::fprintf(stderr, "note: %s\n", report::Printable(note).c_str());
  return 0;
}

}  // namespace vramtrace::cli
