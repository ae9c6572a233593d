#include "tracker/analysis/pipeline/recording.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tracker/analysis/leaks/analyze.h"
#include "tracker/analysis/leaks/found_folds.h"
#include "tracker/analysis/pipeline/failures.h"
#include "tracker/analysis/pipeline/nearest_graphs.h"
#include "tracker/analysis/pipeline/ooms.h"
#include "tracker/analysis/pipeline/timing.h"
#include "tracker/analysis/sites/analyze.h"
#include "tracker/common/format/brief.h"
#include "tracker/common/format/timing.h"
#include "tracker/read/records/cut.h"
#include "tracker/read/records/reader.h"
#include "tracker/read/run/files.h"
#include "tracker/read/run/liveness.h"
#include "tracker/read/torch_snapshot/read.h"

namespace vramtrace::recording {
namespace {

namespace fs = std::filesystem;

constexpr char kWithoutPython[] =
    ". Memory is tracked, but Python's stacks, holders and folds are not.";

bool HasMarkedFolds(const ProcessFolder& process) {
  return !process.log.folds.empty() && !process.log.folds.front().is_whole_run;
}

// The fold that ended last, `except` aside, or null.
const format::Fold* LastEnded(const std::vector<format::Fold>& folds, uint32_t except = 0) {
  const format::Fold* last = nullptr;
  for (const format::Fold& fold : folds) {
    if (fold.end_block != 0 && !fold.snapshot.empty() && fold.id != except &&
        (last == nullptr || fold.end_time >= last->end_time))
      last = &fold;
  }
  return last;
}

bool HasEndedFold(const ProcessFolder& process) { return LastEnded(process.log.folds) != nullptr; }

// A name from a file must not lead out of its folder.
fs::path SnapshotOf(const fs::path& folder, const format::Fold& fold) {
  return folder / fs::path(fold.snapshot).filename();
}

// Only its graph tells a found fold's leftovers from the model that the loop still uses.
bool LacksLoopVariables(const format::Snapshot& snapshot) {
  return analysis::FoundFoldOf(snapshot) != nullptr && format::IsGraphLeftOut(snapshot.info);
}

void NoteUnmatchedMarks(const format::Process& options, std::vector<std::string>& notes) {
  if (!options.fold_function.empty()) {
    notes.push_back(
        absl::StrCat("--fold ", options.fold_function,
                     " never matched: no plain Python function of that name was called. "
                     "A generator or a coroutine cannot be a fold."));
  }
  if (!options.fold_range.empty()) {
    notes.push_back(absl::StrCat("--fold-range '", options.fold_range,
                                 "' never matched: no NVTX range had such a name."));
  }
}

}  // namespace

absl::StatusOr<fs::path> ChooseSnapshot(const fs::path& path) {
  if (!IsFolder(path)) return path;
  absl::StatusOr<Listing> listing = ListProcesses(path, {});
  if (!listing.ok()) return listing.status();
  if (!listing->unreadable.empty()) return absl::DataLossError(listing->unreadable.front().error);
  std::vector<ProcessFolder>* processes = &listing->processes;
  if (std::any_of(processes->begin(), processes->end(), HasMarkedFolds))
    std::erase_if(*processes, std::not_fn(HasMarkedFolds));
  if (std::any_of(processes->begin(), processes->end(), HasEndedFold))
    std::erase_if(*processes, std::not_fn(HasEndedFold));
  if (processes->size() > 1) {
    return absl::InvalidArgumentError(
        absl::StrCat(path.string(), ": this run has ", processes->size(),
                     " processes; give one's folder, such as ", processes->front().path.string()));
  }
  const format::Fold* last = processes->empty() ? nullptr : LastEnded(processes->front().log.folds);
  if (last == nullptr)
    return absl::NotFoundError(
        absl::StrCat(path.string(), ": no fold ended in this run, so it has no snapshot"));
  return SnapshotOf(processes->front().path, *last);
}

void Reader::Resolve(format::Snapshot& snapshot) {
  const std::lock_guard lock(resolver_mutex_);
  resolver_.Resolve(snapshot);
}

absl::StatusOr<format::Snapshot> Reader::Load(const std::string& path) {
  absl::StatusOr<format::Snapshot> snapshot = format::ReadSnapshot(path);
  if (!snapshot.ok() || snapshot->info.is_resolved) return snapshot;
  const size_t notes = snapshot->notes.size();
  Resolve(*snapshot);
  // With a binary missing, a later reader on the right machine may do better, unless this is it.
  // A failure to save costs only time. On another host, a copy may yet replace an unfinished one.
  const bool is_final = snapshot->info.native_gap != format::kUnfinished;
  if (((snapshot->notes.size() == notes && is_final) || snapshot->process.host == ThisHost()) &&
      access(path.c_str(), W_OK) == 0) {
    format::WriteSnapshot(*snapshot, path);
  }
  return snapshot;
}

absl::StatusOr<analysis::ProcessResult> Reader::ReportSnapshot(const std::string& path) {
  const absl::StatusOr<format::Snapshot> last = Load(path);
  if (!last.ok()) return last.status();
  const fs::path folder = fs::path(path).parent_path();
  const format::Fold* fold =
      last->info.fold != 0 ? LastEnded(last->folds, last->info.fold) : nullptr;
  std::optional<format::Snapshot> previous;
  if (fold != nullptr && HasSnapshot(SnapshotOf(folder, *fold))) {
    absl::StatusOr<format::Snapshot> loaded = Load(SnapshotOf(folder, *fold));
    // One that still counts the loop's own model cannot be set against one that does not.
    for (uint32_t id = fold->id - 1; id > 0 && id <= last->folds.size() && loaded.ok() &&
                                     LacksLoopVariables(*loaded) != LacksLoopVariables(*last);
         --id) {
      if (last->folds[id - 1].snapshot.empty()) continue;
      fold = &last->folds[id - 1];
      loaded = Load(SnapshotOf(folder, *fold));
    }
    if (!loaded.ok() && !format::IsCutShort(loaded.status())) return loaded.status();
    if (loaded.ok() && analysis::IsSameProcess(loaded->process, last->process) &&
        loaded->info.fold == fold->id && LacksLoopVariables(*loaded) == LacksLoopVariables(*last))
      previous = *std::move(loaded);
  }
  analysis::ProcessResult result = analysis::AnalyzeFolds(
      *last, previous ? &*previous : nullptr, FindNearestGraphs(*this, path, *last).witnesses);
  result.lacks_loop_variables = LacksLoopVariables(*last);
  result.folder = folder;
  AddOom(*last, result);
  if (const std::string& gap = last->info.python_gap; absl::StrContains(gap, "is not supported")) {
    result.notes.push_back(gap + kWithoutPython);
  }
  if (fold != nullptr && !previous) {
    result.notes.push_back(absl::StrCat("The growth of each finding needs ", fold->snapshot,
                                        ", whole, beside this snapshot."));
  }
  if (absl::Status status = Reconsider(*last, previous ? &*previous : nullptr, result);
      !status.ok())
    return status;
  return result;
}

absl::StatusOr<analysis::ProcessResult> Reader::ReportEarlierFold(const ProcessFolder& process,
                                                                  const format::Fold& last,
                                                                  const absl::Status& cut) {
  for (size_t i = last.id - 1; i-- > 0;) {
    const format::Fold& fold = process.log.folds[i];
    if (fold.snapshot.empty()) continue;
    absl::StatusOr<analysis::ProcessResult> found = ReportSnapshot(SnapshotOf(process.path, fold));
    if (!found.ok() || found->lacks_loop_variables) continue;
    found->notes.push_back(absl::StrCat(cut.message(), ". This is as fold ", i, " ended."));
    return found;
  }
  return cut;
}

absl::StatusOr<analysis::Result> Reader::ReportCutSnapshot(const std::string& path,
                                                           const absl::Status& cut) {
  absl::StatusOr<format::Snapshot> part = format::SalvageSnapshot(path);
  if (!part.ok()) return cut;
  if (!part->info.is_resolved) Resolve(*part);
  analysis::Result result{{analysis::AnalyzeFolds(*part, nullptr)}};
  result.processes.front().folder = fs::path(path).parent_path();
  result.processes.front().is_complete = false;
  result.processes.front().notes.push_back(absl::StrCat(cut.message(), ". Its blocks are whole."));
  result.unreadable = {
      {part->process, result.processes.front().folder, std::string(cut.message())}};
  return result;
}

absl::StatusOr<analysis::ProcessResult> Reader::ReportProcess(ProcessFolder& process) {
  absl::StatusOr<analysis::ProcessResult> found =
      analysis::ProcessResult{.process = process.log.process, .folder = process.path};
  bool is_cut = false;
  if (const format::Fold* last = LastEnded(process.log.folds)) {
    const fs::path file = SnapshotOf(process.path, *last);
    // The copy that was to write it may have been killed.
    const bool is_there = HasSnapshot(file);
    found = is_there
                ? ReportSnapshot(file)
                : absl::NotFoundError(file.string() + ": it was never written, or was removed");
    is_cut = !is_there || format::IsCutShort(found.status());
    if (is_cut) found = ReportEarlierFold(process, *last, found.status());
    if (found.ok() && found->lacks_loop_variables) {
      const absl::Status cause = absl::NotFoundError(last->snapshot + " has no holder graph");
      if (auto earlier = ReportEarlierFold(process, *last, cause); earlier.ok())
        found = std::move(earlier);
    }
  } else if (HasSnapshot(process.path / format::kStepsFile)) {
    // It was stopped before the whole run's snapshot, but was seen to grow from step to step.
    found = ReportSnapshot(process.path / format::kStepsFile);
    // The rest is the step's work in progress.
    if (found.ok()) std::erase_if(found->findings, [](auto& one) { return !one.bytes_per_step; });
  } else if (!process.requested_snapshot.empty()) {
    found = ReportSnapshot(process.requested_snapshot);
  }
  if (!found.ok()) return found;
  found->is_complete = process.log.is_complete && !is_cut;
  found->is_rank = process.is_rank;
  // Of folds that are found in quick succession, the latest may have ended with no snapshot.
  for (const format::Fold& fold : process.log.folds) {
    if (fold.end_block != 0 && fold.snapshot.empty() &&
        (found->folds.empty() || found->folds.back().id < fold.id))
      found->folds.push_back(fold);
  }
  if (std::optional<format::Snapshot> state = std::exchange(process.last_state, std::nullopt)) {
    Resolve(*state);
    found->ending = analysis::SummarizeLive(*state);
    found->ending->life = process.life;
    found->ending->failure = process.failure;
    found->ending->is_stale = process.is_log_full;
    if (found->folds.empty()) process.log.notes = std::move(state->notes);
  }
  AddOoms(process.path, process.log,
          {std::bind_front(&Reader::Load, this), std::bind_front(&Reader::Resolve, this)}, *found);
  for (const format::Note& note : process.log.notes) {
    if (std::find(found->notes.begin(), found->notes.end(), note.text) == found->notes.end())
      found->notes.push_back(note.text);
  }
  AddTiming(*this, *found);
  return found;
}

absl::StatusOr<analysis::Result> Reader::ReportFolder(const std::string& path) {
  absl::StatusOr<Listing> listing = ListProcesses(path, options_);
  if (!listing.ok()) return listing.status();
  std::vector<ProcessFolder>& processes = listing->processes;
  analysis::Result result{.unreadable = std::move(listing->unreadable),
                          .is_whole_job = !options_.rank && !IsProcessFolder(path)};
  if (processes.empty() && result.unreadable.empty()) {
    if (options_.rank)
      return absl::NotFoundError(absl::StrCat(path, ": this run has no rank ", *options_.rank));
    const absl::StatusOr<format::LogSummary> run =
        format::ReadLogSummary(fs::path(path) / format::kRunFile);
    if (!run.ok()) return run.status();
    result.notes.emplace_back(
        run->is_complete ? "Nothing was recorded: no process allocated a tensor or CUDA memory."
                         : "Nothing was recorded, and the recording is incomplete: the command "
                           "still runs, was killed, or could not write in this folder.");
    NoteUnmatchedMarks(run->process, result.notes);
  }

  std::vector<absl::StatusOr<analysis::ProcessResult>> found(processes.size());
  const auto report = [&](size_t i) { found[i] = ReportProcess(processes[i]); };
  ForEachInParallel(processes.size(), report, options_.progress, "analysing");
  for (size_t i = 0; i < found.size(); ++i) {
    if (found[i].ok()) {
      result.processes.push_back(*std::move(found[i]));
    } else {
      result.unreadable.push_back(
          {processes[i].log.process, processes[i].path, std::string(found[i].status().message())});
    }
  }
  if (result.processes.empty() && !result.unreadable.empty())
    return absl::DataLossError(result.unreadable.front().error);
  const bool has_failures = NoteFailures(result);
  if (!processes.empty() && result.unreadable.empty() && !has_failures &&
      std::none_of(processes.begin(), processes.end(), HasMarkedFolds)) {
    format::Process options = processes.front().log.process;
    const std::vector<std::string>& notes = result.processes.front().notes;
    if (std::any_of(notes.begin(), notes.end(),
                    [](const std::string& note) { return note.ends_with(kWithoutPython); }))
      options.fold_function.clear();
    NoteUnmatchedMarks(options, result.notes);
  }
  return result;
}

absl::StatusOr<analysis::Result> Reader::Report(const std::string& path) {
  if (IsFolder(path)) return ReportFolder(path);
  if (options_.rank && Exists(path))
    return absl::InvalidArgumentError(path + ": --rank needs a run's folder, not a snapshot");
  if (torch_snapshot::IsSnapshotFile(path)) return torch_snapshot::Report(path);
  absl::StatusOr<analysis::ProcessResult> process = ReportSnapshot(path);
  if (format::IsCutShort(process.status())) return ReportCutSnapshot(path, process.status());
  if (!process.ok()) return process.status();
  if (!process->folds.empty()) AddTiming(*this, *process);
  return analysis::Result{{*std::move(process)}};
}

absl::StatusOr<analysis::Result> Reader::Diff(const std::string& before, const std::string& after) {
  if (torch_snapshot::IsSnapshotFile(before) || torch_snapshot::IsSnapshotFile(after))
    return torch_snapshot::Diff(before, after);
  std::vector<format::Snapshot> snapshots;
  fs::path file;
  for (const std::string& given : {before, after}) {
    const absl::StatusOr<fs::path> path = ChooseSnapshot(given);
    if (!path.ok()) return path.status();
    absl::StatusOr<format::Snapshot> snapshot = Load(*path);
    if (!snapshot.ok()) return snapshot.status();
    snapshots.push_back(*std::move(snapshot));
    file = *path;
  }
  if (analysis::IsSameProcess(snapshots[0].process, snapshots[1].process) &&
      snapshots[0].info.time > snapshots[1].info.time) {
    return absl::InvalidArgumentError(
        absl::StrCat(before, " was taken after ", after, "; give the earlier snapshot first"));
  }
  const NearestGraphs nearest = FindNearestGraphs(*this, file, snapshots[1]);
  analysis::Result result{
      {analysis::AnalyzeDifference(snapshots[0], snapshots[1], nearest.witnesses)}};
  result.processes.front().folder = file.parent_path();
  if (!nearest.note.empty()) result.processes.front().notes.push_back(nearest.note);
  return result;
}

void Reader::NameAll(const std::vector<fs::path>& process_folders) {
  std::vector<fs::path> files;
  for (const fs::path& process : process_folders) {
    format::AwaitSnapshotsIn(process);
    for (const fs::path& file : EntriesIfAny(process)) {
      if (file.extension() == ".vrt" && file.filename() != format::kLogFile) files.push_back(file);
    }
  }
  const auto name = [&](size_t i) {
    (files[i].filename() == format::kTimingFile ? NameTiming : NameSnapshot)(*this, files[i]);
  };
  ForEachInParallel(files.size(), name, options_.progress, "naming snapshots");
}

}  // namespace vramtrace::recording
