#include "tracker/analysis/pipeline/process_result.h"

#include <algorithm>

#include "tracker/analysis/growth/by_time.h"
#include "tracker/analysis/leaks/live_at_end.h"
#include "tracker/analysis/pipeline/conclude.h"
#include "tracker/analysis/pipeline/last_state.h"
#include "tracker/analysis/pipeline/ooms.h"
#include "tracker/analysis/pipeline/peaks.h"
#include "tracker/analysis/pipeline/receivers.h"
#include "tracker/analysis/pipeline/snapshot_result.h"
#include "tracker/analysis/pipeline/timing.h"
#include "tracker/analysis/summary/answer.h"
#include "tracker/read/records/cut.h"
#include "tracker/read/run/files.h"
#include "tracker/read/run/fold_files.h"

namespace vramtrace::analysis {
namespace {

namespace fs = std::filesystem;

// In place of the fold `last`, whose snapshot cannot be used because of `cause`.
absl::StatusOr<ProcessResult> ResultOfEarlierFold(run::Loader& loader,
                                                  const run::ProcessFolder& process,
                                                  const format::Fold& last,
                                                  const absl::Status& cause) {
  for (int i = static_cast<int>(last.id) - 2; i >= 0; --i) {
    const format::Fold& fold = process.log.folds[i];
    if (fold.snapshot.empty()) continue;
    absl::StatusOr<ProcessResult> result =
        ResultOfSnapshot(loader, run::SnapshotOf(process.path, fold));
    if (!result.ok() || result->lacks_loop_variables) continue;
    result->notes.emplace_back(note::SnapshotUnusable{std::string(cause.message()),
                                                      format::IsCutShort(cause),
                                                      note::SnapshotUnusable::kEarlierFold, i});
    return result;
  }
  return cause;
}

absl::StatusOr<ProcessResult> ResultOfLastFold(run::Loader& loader,
                                               const run::ProcessFolder& process,
                                               const format::Fold& last,
                                               const format::History* log) {
  const fs::path file = run::SnapshotOf(process.path, last);
  // The copy of the process that was to write it may have been killed.
  const bool is_there = run::HasSnapshot(file);
  absl::StatusOr<ProcessResult> result =
      is_there ? ResultOfSnapshot(loader, file, log)
               : absl::NotFoundError(file.string() + ": it was never written, or was removed");
  if (!is_there || format::IsCutShort(result.status())) {
    result = ResultOfEarlierFold(loader, process, last, result.status());
    if (result.ok()) result->is_complete = false;
  } else if (result.ok() && result->lacks_loop_variables) {
    const absl::Status cause = absl::NotFoundError(last.snapshot + " has no holder graph");
    if (auto earlier = ResultOfEarlierFold(loader, process, last, cause); earlier.ok())
      return earlier;
  }
  return result;
}

absl::StatusOr<ProcessResult> ResultOfLatestSnapshot(run::Loader& loader,
                                                     const run::ProcessFolder& process,
                                                     const format::History* log) {
  if (const auto folds = run::FoldsWithSnapshots(process.log.folds); !folds.empty())
    return ResultOfLastFold(loader, process, *folds.back(), log);
  if (run::HasSnapshot(process.path / format::kStepsFile)) {
    // It was stopped before the whole run's snapshot. This one has a step's work in progress, and
    // the log has a later state of what piles up.
    absl::StatusOr<ProcessResult> result =
        ResultOfSnapshot(loader, process.path / format::kStepsFile);
    if (!result.ok()) return result;
    std::erase_if(result->findings,
                  [&](auto& one) { return log != nullptr || !one.bytes_per_step; });
    result->models.clear();
    for (DeviceResult& device : result->devices) {
      if (log != nullptr) device.growth_per_step.reset();
    }
    return result;
  }
  if (!process.requested_snapshot.empty())
    return ResultOfSnapshot(loader, process.requested_snapshot);
  return ProcessResult{.process = process.log.process, .folder = process.path};
}

// A function's locals are gone by exit, with whatever models they held.
void AddModelsHeldMidway(run::Loader& loader, ProcessResult& result) {
  const fs::path path = fs::path(result.folder) / format::kStepsFile;
  if (result.HasFolds() || AnswerOf(result).kind != Answer::kClean || !run::HasSnapshot(path))
    return;
  const absl::StatusOr<format::Snapshot> snapshot = loader.Load(path);
  if (snapshot.ok() && snapshot->process.IsSame(result.process)) AddHeldModels(*snapshot, result);
}

void AddNotesOfLog(const run::ProcessFolder& process, std::vector<Note>& notes) {
  for (const format::Note& said : process.log.notes) {
    if (!HasNote<note::Message>(notes, [&](const auto& known) { return known.text == said.text; }))
      notes.emplace_back(note::Message{said.text});
  }
  if (process.log.end == format::FileEnd::kCut)
    notes.emplace_back(note::LogCut{process.path / format::kLogFile});
  if (const absl::Status& error = process.log_error; !error.ok())
    notes.emplace_back(note::LogLost{std::string(error.message()), format::IsCutShort(error)});
}

// A pile's mean rate since it began, idle times and all.
void AddHourlyGrowth(ProcessResult& result) {
  const uint64_t now = run::WallTime() - std::min(run::WallTime(), result.process.start_time);
  for (Finding& finding : result.findings) {
    // One fold's leftovers give no rate.
    if (finding.piles_up() && finding.first_time < now &&
        (finding.bytes_per_step || result.folds.size() > 1))
      finding.bytes_per_hour =
          PerHour(static_cast<int64_t>(FaultyBytes(finding, result)), now - finding.first_time);
  }
  ForecastByTime(result);
}

}  // namespace

absl::StatusOr<ProcessResult> ResultOfProcess(run::Loader& loader, run::ProcessFolder& process) {
  format::History history;
  const bool has_log = process.log_error.ok() && process.log.end != format::FileEnd::kCut &&
                       history.Read(process.path / format::kLogFile).ok();
  absl::StatusOr<ProcessResult> result =
      ResultOfLatestSnapshot(loader, process, has_log ? &history : nullptr);
  if (!result.ok()) return result;
  // After a Ctrl-C, Python runs its exit handlers and then kills itself, so the log has no end.
  const bool has_exited =
      process.log.is_complete() ||
      (has_log && process.state == run::ProcessState::kKilled && history.exit());
  if (has_exited) process.last_state.reset();
  result->is_complete &= has_exited;
  result->is_rank = process.is_rank;
  run::AddLateRank(process.path, result->process);
  // Of folds that are found in quick succession, the latest may have ended with no snapshot.
  for (const format::Fold& fold : process.log.folds) {
    if (fold.has_ended() && fold.snapshot.empty() &&
        (result->folds.empty() || result->folds.back().id < fold.id))
      result->folds.push_back(fold);
  }
  if (std::optional<format::Snapshot> state = std::exchange(process.last_state, std::nullopt)) {
    loader.Resolve(*state);
    result->ending = SummarizeLive(*state);
    result->ending->state = process.state;
    result->ending->failure = process.failure;
    if (result->folds.empty()) process.log.notes = std::move(state->notes);
  }
  // A snapshot that was taken midway has counted only the steps before it.
  if (has_log && !has_exited && result->steps.count != 0) {
    result->steps.count = std::max<uint64_t>(
        result->steps.count, std::ranges::count_if(history.steps(), [&](const format::Step& step) {
          return step.is_forward == result->steps.is_forward &&
                 step.is_inferred == result->steps.is_inferred;
        }));
  }
  AddOoms(loader, process.path, process.log, has_log ? &history : nullptr, *result);
  if (has_log) AddLastState(loader, history, *result);
  AddNotesOfLog(process, result->notes);
  if (has_log && history.exit() && history.exit()->is_by_exception && result->FatalOom() == nullptr)
    result->notes.emplace_back(note::EndedByException{});
  AddModelsHeldMidway(loader, *result);
  NameReceivers(process.path, *result);
  if (has_log) AddPeaks(loader, history, *result);
  if (process.state == run::ProcessState::kRunning) AddHourlyGrowth(*result);
  AddTiming(loader, *result);
  return result;
}

}  // namespace vramtrace::analysis
