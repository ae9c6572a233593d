
#include "absl/strings/str_cat.h"
#include "tracker/analysis/ranks/ranks.h"
#include "tracker/common/base/size.h"
#include "tracker/common/base/whose_code.h"
#include "tracker/report/report.h"
#include "tracker/report/text/notes.h"
#include "tracker/report/text/process.h"
#include "tracker/report/text/ranks.h"
#include "tracker/report/text/timing.h"

namespace vramtrace::report {
namespace {

using analysis::Finding;
using analysis::ProcessResult;

constexpr size_t kMostProcesses = 3;

// Those that a job's summary does not cover. Past the first few, each gets a line.
void Processes(Page& page, const analysis::Result& result, bool is_job) {
  size_t count = 0;
  const size_t most_whole = is_job ? 0 : kMostProcesses;
  for (const ProcessResult& process : result.processes) {
    if (is_job && process.is_rank && !page.in_full()) continue;
    const format::Process& who = process.process;
    const std::string title =
        absl::StrCat("process ", who.pid, who.rank >= 0 ? absl::StrCat(", rank ", who.rank) : "",
                     ", ", std::string(rules::BaseName(who.program)), " on ", who.host);
    if (++count <= most_whole || page.in_full()) {
      if (result.processes.size() > 1 || is_job || !result.unreadable.empty())
        page.Line("== " + title);
      PrintProcess(page, process);
    } else if (count <= most_whole + kMostProcesses) {
      uint64_t bytes = 0;
      for (const Finding& finding : process.findings) bytes += finding.bytes;
      if (process.ending) bytes = 0;
      for (const auto& device : process.ending.value_or(analysis::LiveAtEnd()).devices)
        bytes += device.bytes;
      page.Line(
          absl::StrCat("Also ", title, ": ", FormatSize(bytes), " at its end",
                       analysis::RanOutOfMemory(process) ? ", and it ran out of memory" : ""));
    }
  }
  if (!page.in_full() && count > most_whole + kMostProcesses) {
    page.Line(absl::StrCat("and ", count - most_whole - kMostProcesses,
                           " more processes. `vramtrace report --all` shows them."));
  }
}

}  // namespace

std::string ToText(const analysis::Result& result, bool in_full, bool has_colour) {
  Page page(in_full, has_colour);
  for (const std::string& note : NoteTexts(result.notes)) {
    page.Wrapped("", note);
    page.Line();
  }
  const std::optional<analysis::Job> job = analysis::MergeRanks(result);
  // With the others missing, one rank's own report says more.
  const bool is_job = job && job->ranks.size() > 1;
  if (is_job) PrintJob(page, *job);
  if (is_job && !in_full) PrintTimingOfRanks(page, result);
  Processes(page, result, is_job);
  if (job && !is_job) {
    page.Wrapped("note: ", absl::StrCat("Of the job's ", job->world_size, " ranks, only rank ",
                                        job->ranks.front().number, " is in this report."));
  }
  for (size_t i = 0; i < result.unreadable.size(); ++i) {
    if (!in_full && i == kMostProcesses) {
      page.Line(absl::StrCat("and ", result.unreadable.size() - i, " more"));
      break;
    }
    page.Wrapped("left out: ", result.unreadable[i].error);
    page.Mark("left out:", Style::kBad);
  }
  return page.Take();
}

}  // namespace vramtrace::report
