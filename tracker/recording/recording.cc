#include "tracker/recording/recording.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "tracker/analysis/analyze.h"
#include "tracker/format/reader.h"

namespace vramtrace::recording {
namespace {

namespace fs = std::filesystem;

struct ProcessFolder {
  fs::path path;
  format::LogSummary log;
};

bool Exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

bool IsFolder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

absl::StatusOr<std::vector<fs::path>> Entries(const fs::path& folder) {
  std::error_code error;
  std::vector<fs::path> entries;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    entries.push_back(entry->path());
  }
  if (error) return absl::NotFoundError(absl::StrCat(folder.string(), ": ", error.message()));
  std::sort(entries.begin(), entries.end());
  return entries;
}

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

// A name from a file must not lead out of its folder.
fs::path SnapshotOf(const fs::path& folder, const format::Fold& fold) {
  return folder / fs::path(fold.snapshot).filename();
}

// The processes that matter, in the order that they started. Launchers and data loader workers
// have no folds of their own, and are left out where another process has.
absl::StatusOr<std::vector<ProcessFolder>> ListProcesses(const fs::path& path) {
  absl::StatusOr<std::vector<fs::path>> folders =
      Exists(path / format::kLogFile) ? std::vector{path} : Entries(path);
  if (!folders.ok()) return folders.status();
  std::vector<ProcessFolder> processes;
  for (const fs::path& folder : *folders) {
    if (!Exists(folder / format::kLogFile)) continue;
    absl::StatusOr<format::LogSummary> log = format::ReadLogSummary(folder / format::kLogFile);
    if (!log.ok()) return log.status();
    processes.push_back({folder, *std::move(log)});
  }
  const auto keep_if_any = [&](const auto& wanted) {
    if (std::any_of(processes.begin(), processes.end(), wanted))
      std::erase_if(processes, std::not_fn(wanted));
  };
  keep_if_any(HasMarkedFolds);
  keep_if_any([](const ProcessFolder& process) { return !process.log.folds.empty(); });
  std::stable_sort(processes.begin(), processes.end(), [](auto& a, auto& b) {
    return std::tie(a.log.process.rank, a.log.process.start_time) <
           std::tie(b.log.process.rank, b.log.process.start_time);
  });
  if (processes.empty() && !Exists(path / format::kRunFile)) {
    return absl::NotFoundError(
        absl::StrCat(path.string(), ": this folder has no vramtrace recording in it"));
  }
  return processes;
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

absl::StatusOr<fs::path> ChooseSnapshot(const fs::path& path) {
  if (!IsFolder(path)) return path;
  const absl::StatusOr<std::vector<ProcessFolder>> processes = ListProcesses(path);
  if (!processes.ok()) return processes.status();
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

}  // namespace

absl::StatusOr<format::Snapshot> Reader::Load(const std::string& path) {
  absl::StatusOr<format::Snapshot> snapshot = format::ReadSnapshot(path);
  if (!snapshot.ok() || snapshot->info.is_resolved) return snapshot;
  const size_t notes = snapshot->notes.size();
  resolver_.Resolve(*snapshot);
  // With a binary missing, a later reader on the right machine may do better, unless this is it.
  // A failure to save costs only time.
  char host[256] = {};
  gethostname(host, sizeof host - 1);
  if ((snapshot->notes.size() == notes || snapshot->process.host == host) &&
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
  if (fold != nullptr && Exists(SnapshotOf(folder, *fold))) {
    absl::StatusOr<format::Snapshot> loaded = Load(SnapshotOf(folder, *fold));
    if (!loaded.ok()) return loaded.status();
    if (analysis::IsSameProcess(loaded->process, last->process) && loaded->info.fold == fold->id)
      previous = *std::move(loaded);
  }
  analysis::ProcessResult result = analysis::AnalyzeFolds(*last, previous ? &*previous : nullptr);
  result.folder = folder;
  if (fold != nullptr && !previous) {
    result.notes.push_back(absl::StrCat("The growth of each finding needs ", fold->snapshot,
                                        " beside this snapshot."));
  }
  if (absl::Status status = Reconsider(*last, previous ? &*previous : nullptr, result);
      !status.ok())
    return status;
  return result;
}

absl::StatusOr<analysis::Result> Reader::ReportFolder(const std::string& path) {
  const absl::StatusOr<std::vector<ProcessFolder>> processes = ListProcesses(path);
  if (!processes.ok()) return processes.status();
  analysis::Result result;
  if (processes->empty()) {
    const absl::StatusOr<format::LogSummary> run =
        format::ReadLogSummary(fs::path(path) / format::kRunFile);
    if (!run.ok()) return run.status();
    result.notes.emplace_back(
        "Nothing was recorded: no process allocated a tensor or CUDA memory.");
    NoteUnmatchedMarks(run->process, result.notes);
  } else if (!HasMarkedFolds(processes->front())) {
    NoteUnmatchedMarks(processes->front().log.process, result.notes);
  }
  for (const ProcessFolder& process : *processes) {
    absl::StatusOr<analysis::ProcessResult> found =
        analysis::ProcessResult{.process = process.log.process};
    if (const format::Fold* last = LastEnded(process.log.folds))
      found = ReportSnapshot(SnapshotOf(process.path, *last));
    if (!found.ok()) return found.status();
    found->is_complete = process.log.is_complete;
    for (const format::Note& note : process.log.notes) {
      if (std::find(found->notes.begin(), found->notes.end(), note.text) == found->notes.end())
        found->notes.push_back(note.text);
    }
    result.processes.push_back(*std::move(found));
  }
  return result;
}

absl::StatusOr<analysis::Result> Reader::Report(const std::string& path) {
  if (IsFolder(path)) return ReportFolder(path);
  absl::StatusOr<analysis::ProcessResult> process = ReportSnapshot(path);
  if (!process.ok()) return process.status();
  return analysis::Result{{*std::move(process)}};
}

absl::StatusOr<analysis::Result> Reader::Diff(const std::string& before, const std::string& after) {
  std::vector<format::Snapshot> snapshots;
  fs::path folder;
  for (const std::string& given : {before, after}) {
    const absl::StatusOr<fs::path> path = ChooseSnapshot(given);
    if (!path.ok()) return path.status();
    absl::StatusOr<format::Snapshot> snapshot = Load(*path);
    if (!snapshot.ok()) return snapshot.status();
    snapshots.push_back(*std::move(snapshot));
    folder = path->parent_path();
  }
  if (analysis::IsSameProcess(snapshots[0].process, snapshots[1].process) &&
      snapshots[0].info.time > snapshots[1].info.time) {
    return absl::InvalidArgumentError(
        absl::StrCat(before, " was taken after ", after, "; give the earlier snapshot first"));
  }
  analysis::Result result{{analysis::AnalyzeDifference(snapshots[0], snapshots[1])}};
  result.processes.front().folder = folder;
  return result;
}

void Reader::NameAll(const std::string& folder) {
  for (const fs::path& process : Entries(folder).value_or(std::vector<fs::path>())) {
    for (const fs::path& file : Entries(process).value_or(std::vector<fs::path>())) {
      if (file.extension() == ".vrt" && file.filename() != format::kLogFile)
        Load(file).IgnoreError();
    }
  }
}

}  // namespace vramtrace::recording
