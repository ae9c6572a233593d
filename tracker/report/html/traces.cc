#include "tracker/report/html/traces.h"

#include <algorithm>
#include <filesystem>

#include "tracker/analysis/advice/oom_advice.h"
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

Claims ClaimsOf(const ProcessResult& process) {
  Claims claims;
  const auto claim = [&](const analysis::Finding& finding, uint64_t end_block) {
    for (const uint64_t id : finding.block_ids) {
      if (id < end_block || finding.verdict == analysis::Verdict::kLibrary)
        claims.try_emplace(id, &finding);
    }
  };
  // The fold that a process died in had no chance to give its memory back.
  uint64_t end_block = UINT64_MAX;
  if (const analysis::OomResult* oom = FatalOom(process)) {
    for (const format::Fold& fold : process.folds) {
      if (fold.end_time > oom->record.time) end_block = std::min(end_block, fold.first_block);
    }
  }
  if (!process.ooms.empty() && BlamesFindings(process.ooms.back())) {
    for (const analysis::Finding& finding : process.ooms.back().findings)
      claim(finding, UINT64_MAX);
  }
  for (const analysis::Finding& finding : process.findings) claim(finding, end_block);
  return claims;
}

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
  if (last != process.folds.end() && FatalOom(process) == nullptr)
    marks.push_back({last->end_time, last->is_whole_run ? "at the end" : "after the last fold"});
  return trace;
}

absl::StatusOr<GroupsByDevice> LiveIn(Trace& trace, const Claims& claims, Charts& charts) {
  Groups groups(trace, claims);
  absl::Status status = groups.Gather(MostGroups(1), charts.tree);
  if (!status.ok()) return status;
  return groups.devices();
}

absl::Status Compare(const std::string& path, Trace& after, const Claims& claims, Charts& charts) {
  const OpenedTrace before = OpenSnapshot(path);
  if (!before.ok()) return before.status();
  absl::StatusOr<GroupsByDevice> live = LiveIn(**before, {}, charts);
  if (!live.ok()) return live.status();
  charts.before = *std::move(live);
  live = LiveIn(after, claims, charts);
  if (!live.ok()) return live.status();
  charts.after = *std::move(live);
  const trace::Outline& outline = (*before)->outline();
  // Another tool's files do not say whose they are.
  if (outline.process.start_time != 0 && outline.process.IsSame(after.outline().process))
    charts.snapshots.push_back({outline.end_time, "before"});
  return absl::OkStatus();
}

OpenedTrace OpenFile(const ProcessResult& process, const Sources& sources, const Claims& claims,
                     Charts& charts, std::vector<Mark>& marks) {
  OpenedTrace trace = OpenSnapshot(sources.path);
  if (!trace.ok()) return trace;
  const bool is_diff = !sources.before.empty();
  if (is_diff) {
    absl::Status status = Compare(sources.before, **trace, claims, charts);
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

bool BlamesFindings(const analysis::OomResult& oom) {
  return oom.cause <= analysis::Cause::kLibrary || analysis::IsPileUp(oom);
}

const analysis::OomResult* FatalOom(const ProcessResult& process) {
  return process.ooms.empty() || process.ooms.back().was_survived ? nullptr : &process.ooms.back();
}

absl::StatusOr<Charts> ChartProcess(const ProcessResult& process, const Sources& sources,
                                    double share) {
  Charts charts;
  std::vector<Mark> marks;
  const Claims claims = ClaimsOf(process);
  const OpenedTrace trace = sources.before.empty() && run::IsFolder(sources.path)
                                ? OpenRun(process, marks)
                                : OpenFile(process, sources, claims, charts, marks);
  if (!trace.ok()) return trace.status();
  MarkFoldsAndOoms(process, share, marks);
  absl::StatusOr<std::vector<DeviceChart>> devices =
      Chart(**trace, claims, std::move(marks), share, charts.tree);
  if (!devices.ok()) return devices.status();
  charts.devices = *std::move(devices);
  charts.outline = (*trace)->outline();
  charts.annotations = (*trace)->Annotations();
  charts.gaps = (*trace)->Gaps();
  return charts;
}

}  // namespace vramtrace::html
