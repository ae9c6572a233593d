#include "tracker/report/html/traces.h"

#include <algorithm>
#include <filesystem>

#include "tracker/read/records/reader.h"
#include "tracker/read/run/files.h"
#include "tracker/read/run/fold_files.h"
#include "tracker/read/trace/open.h"

namespace vramtrace::html {
namespace {

namespace fs = std::filesystem;
using analysis::ProcessResult;
using trace::Trace;
using OpenedTrace = absl::StatusOr<std::unique_ptr<Trace>>;

// For a whole page. Each may cost a change of every group.
constexpr double kFoldMarks = 64;
constexpr size_t kMostOomMoments = 4;

OpenedTrace OpenSnapshot(const std::string& path) {
  if (std::error_code error; fs::is_fifo(path, error))
    return absl::FailedPreconditionError(path + " is a pipe, and they need a second reading");
  const absl::StatusOr<fs::path> file = run::ChooseSnapshot(path);
  return file.ok() ? trace::OpenTrace(*file) : file.status();
}

// The log that lies beside a snapshot tells more, if it has the events that led to it.
std::unique_ptr<Trace> LogAround(const trace::Outline& snapshot, fs::path folder) {
  if (folder.empty()) folder = ".";
  const absl::StatusOr<format::Process> who = format::ReadLogProcess(folder / format::kLogFile);
  if (!who.ok() || !who->IsSame(snapshot.process)) return nullptr;
  OpenedTrace log = trace::OpenTrace(folder);
  if (!log.ok() || (*log)->outline().events_begin > snapshot.end_time) return nullptr;
  return *std::move(log);
}

OpenedTrace OpenRun(const ProcessResult& process, std::vector<Mark>& marks) {
  OpenedTrace trace = trace::OpenTrace(process.folder);
  if (!trace.ok()) {
    if (OpenedTrace last = OpenSnapshot(process.folder); last.ok()) trace = std::move(last);
  }
  if (!trace.ok()) return trace;
  if (process.ending) marks.push_back({(*trace)->outline().end_time, "where the log ends"});
  const auto last = std::max_element(process.folds.begin(), process.folds.end(),
                                     [](auto& a, auto& b) { return a.end_time < b.end_time; });
  if (last != process.folds.end() && process.FatalOom() == nullptr)
    marks.push_back({last->end_time, process.HasFolds() ? "after the last fold" : "at the end"});
  return trace;
}

absl::StatusOr<GroupsByDevice> LiveIn(Trace& trace, const analysis::FindingsByBlock& findings,
                                      Charts& charts) {
  analysis::BlockGrouper groups(trace, findings);
  absl::Status status = groups.Run(MostGroups(1), charts.tree);
  if (!status.ok()) return status;
  return groups.devices();
}

absl::Status Compare(const std::string& path, Trace& after,
                     const analysis::FindingsByBlock& findings, Charts& charts) {
  const OpenedTrace before = OpenSnapshot(path);
  if (!before.ok()) return before.status();
  absl::StatusOr<GroupsByDevice> live = LiveIn(**before, {}, charts);
  if (!live.ok()) return live.status();
  charts.before = *std::move(live);
  live = LiveIn(after, findings, charts);
  if (!live.ok()) return live.status();
  charts.after = *std::move(live);
  const trace::Outline& outline = (*before)->outline();
  // Another tool's files do not say whose they are.
  if (outline.process.start_time != 0 && outline.process.IsSame(after.outline().process))
    charts.snapshots.push_back({outline.end_time, "before"});
  return absl::OkStatus();
}

OpenedTrace OpenFile(const ProcessResult& process, const Sources& sources,
                     const analysis::FindingsByBlock& findings, Charts& charts,
                     std::vector<Mark>& marks) {
  OpenedTrace trace = OpenSnapshot(sources.path);
  if (!trace.ok()) return trace;
  const bool is_diff = !sources.before.empty();
  if (is_diff) {
    absl::Status status = Compare(sources.before, **trace, findings, charts);
    if (!status.ok()) return status;
    marks = charts.snapshots;
  }
  const uint64_t time = (*trace)->outline().end_time;
  if (process.ooms.empty() || process.ooms.back().record.snapshot.empty())
    marks.push_back({time, is_diff ? "after" : "in the snapshot"});
  std::unique_ptr<Trace> log = LogAround((*trace)->outline(), process.folder);
  if (log != nullptr || is_diff) charts.snapshots.push_back({time, is_diff ? "after" : "snapshot"});
  if (log != nullptr) return log;
  return trace;
}

void MarkFoldsAndOoms(const ProcessResult& process, double share, std::vector<Mark>& marks) {
  const size_t stride =
      1 + static_cast<size_t>(static_cast<double>(process.folds.size()) / (kFoldMarks * share));
  for (size_t i = 0; i < process.folds.size(); i += stride)
    marks.push_back({process.folds[i].end_time});
  const size_t count = process.ooms.size();
  for (size_t i = count - std::min(count, kMostOomMoments); i < count; ++i)
    marks.push_back({process.ooms[i].record.time, i + 1 == count ? "at the failure" : ""});
}

}  // namespace

absl::StatusOr<Charts> ChartProcess(const ProcessResult& process, const Sources& sources,
                                    double share) {
  Charts charts;
  std::vector<Mark> marks;
  const analysis::FindingsByBlock findings = MapBlocksToFindings(process);
  const OpenedTrace trace = sources.before.empty() && run::IsFolder(sources.path)
                                ? OpenRun(process, marks)
                                : OpenFile(process, sources, findings, charts, marks);
  if (!trace.ok()) return trace.status();
  MarkFoldsAndOoms(process, share, marks);
  absl::StatusOr<std::vector<DeviceChart>> devices =
      Chart(**trace, findings, std::move(marks), share, charts.tree);
  if (!devices.ok()) return devices.status();
  charts.devices = *std::move(devices);
  charts.outline = (*trace)->outline();
  charts.annotations = (*trace)->Annotations();
  charts.gaps = (*trace)->Gaps();
  return charts;
}

}  // namespace vramtrace::html
