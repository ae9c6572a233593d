#include "tracker/report/export/export.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "absl/strings/str_cat.h"
#include "tracker/read/run/files.h"
#include "tracker/read/trace/open.h"
#include "tracker/report/export/perfetto.h"
#include "tracker/report/export/perfetto_timing.h"
#include "tracker/report/export/pytorch.h"

namespace vramtrace::exports {
namespace {

constexpr size_t kMostGaps = 4;

absl::StatusOr<std::vector<std::string>> ChooseTraces(const Request& request) {
  const std::string& path = request.path;
  if (request.rank && run::Exists(path) && !run::IsFolder(path))
    return absl::InvalidArgumentError(path + ": --rank needs a run's folder, not a snapshot");
  absl::StatusOr<std::vector<std::string>> paths = trace::ListTraces(path, request.rank);
  if (!paths.ok()) return paths;
  if (paths->empty()) {
    return absl::NotFoundError(
        path + ": nothing was recorded: no process allocated a tensor or CUDA memory");
  }
  if (request.format == "pytorch" && paths->size() > 1) {
    // The process that stands for a rank comes before its children.
    if (request.rank) return std::vector{paths->front()};
    return absl::InvalidArgumentError(
        absl::StrCat(path, ": this run has ", paths->size(),
                     " processes, and PyTorch's format holds one; give --rank N, or one's folder, "
                     "such as ",
                     paths->front()));
  }
  return paths;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> Export(const Request& request) {
  if (request.format != "pytorch" && request.format != "perfetto") {
    return absl::InvalidArgumentError("--to " + request.format +
                                      ": the formats are pytorch and perfetto");
  }
  if (request.most_events < 0) return absl::InvalidArgumentError("--max-events cannot be negative");
  const absl::StatusOr<std::vector<std::string>> paths = ChooseTraces(request);
  if (!paths.ok()) return paths.status();
  std::error_code ignored;
  if (std::filesystem::equivalent(request.path, request.output, ignored) ||
      (request.output.ends_with(".vrt") && run::Exists(request.output))) {
    return absl::InvalidArgumentError(request.output +
                                      ": this is a recording; give -o another name");
  }
  Output output(request.output);
  PerfettoWriter perfetto(output);
  std::vector<std::string> notes;
  std::set<std::string> gaps;
  for (const std::string& path : *paths) {
    if (!output.status().ok()) break;
    const absl::StatusOr<std::unique_ptr<trace::Trace>> trace = trace::OpenTrace(path);
    if (!trace.ok()) return trace.status();
    if (request.format == "pytorch") {
      absl::Status status = WritePyTorch(**trace, request.most_events, output, notes);
      if (!status.ok()) return status;
    } else {
      // Perfetto holds all of a job's processes at once, so they share the allowance.
      const absl::StatusOr<PerfettoWriter::Track> process =
          WritePerfetto(**trace, request.most_events / paths->size(), perfetto, notes);
      if (!process.ok()) return process.status();
      WriteTiming(path, (*trace)->outline(), *process, perfetto, notes);
    }
    for (std::string& gap : (*trace)->Gaps()) gaps.insert(std::move(gap));
  }
  if (absl::Status status = output.Finish(); !status.ok()) return status;
  std::sort(notes.begin(), notes.end());
  notes.erase(std::unique(notes.begin(), notes.end()), notes.end());
  // On another machine, every binary is missing.
  const size_t shown = gaps.size() > kMostGaps ? kMostGaps - 1 : gaps.size();
  std::copy_n(gaps.begin(), shown, std::back_inserter(notes));
  if (shown < gaps.size())
    notes.push_back(absl::StrCat(gaps.size() - shown, " more such notes are left out."));
  return notes;
}

}  // namespace vramtrace::exports
