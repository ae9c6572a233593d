#include "tracker/recording/processes.h"

#include <functional>

#include "absl/strings/str_format.h"
#include "tracker/format/cut.h"
#include "tracker/format/replay.h"
#include "tracker/recording/failures.h"
#include "tracker/recording/files.h"
#include "tracker/recording/liveness.h"
#include "tracker/recording/run_folder.h"
#include "tracker/recording/selection.h"

namespace vramtrace::recording {
namespace {

namespace fs = std::filesystem;
using analysis::Life;

// A fold's snapshot is in place a moment before the log says so, and a lost machine may take much
// more of the log with it. Each snapshot lists the folds so far.
void RecoverFolds(const fs::path& folder, const format::Process& process,
                  std::vector<format::Fold>& folds) {
  for (size_t i = 0;; ++i) {
    if (i < folds.size() && folds[i].end_block != 0) continue;
    const fs::path path = folder / absl::StrFormat("fold-%04d.vrt", i);
    const absl::StatusOr<format::Snapshot> snapshot =
        Exists(path) ? format::ReadSnapshot(path) : absl::NotFoundError("");
    const bool is_its_own = snapshot.ok() && snapshot->process.start_time == process.start_time &&
                            i < snapshot->folds.size() && snapshot->folds[i].id == i + 1;
    if (is_its_own) format::Place(snapshot->folds[i], folds);
    if (i >= folds.size()) return;
  }
}

absl::Status Read(const ListOptions& options, ProcessFolder& process, Traits& traits) {
  const std::string path = process.path / format::kLogFile;
  const absl::StatusOr<format::Process> who = format::ReadLogProcess(path);
  if (!who.ok()) return who.status();
  traits.process = *who;
  if (options.rank && who->rank != *options.rank) return absl::OkStatus();
  process.life = LifeOf(*who);
  if (!options.with_last_states || format::SeemsComplete(path)) {
    absl::StatusOr<format::LogSummary> log = format::ReadLogSummary(path);
    if (!log.ok()) return log.status();
    traits = TraitsOf(*log);
    process.log = *std::move(log);
    process.log.codes = {};
    if (process.log.is_complete) process.life = Life::kExited;
    if (process.log.is_complete || !options.with_last_states) return absl::OkStatus();
  }
  format::LogState state;
  const absl::StatusOr<bool> ended = format::ReadRecords(
      path, format::FileKind::kLog, std::bind_front(&format::LogState::Apply, &state));
  if (!ended.ok()) return ended.status();
  traits = TraitsOf(state);
  process.log = {.process = state.process(),
                 .folds = state.folds(),
                 .notes = state.notes(),
                 .ooms = state.ooms(),
                 .is_complete = *ended};
  if (*ended) {
    process.life = Life::kExited;
    return absl::OkStatus();
  }
  process.failure = state.failure().empty() ? FailureBeside(process.path) : state.failure();
  if (!process.failure.empty()) process.life = Life::kStopped;
  RecoverFolds(process.path, *who, process.log.folds);
  traits.has_folds |= !process.log.folds.empty() && !process.log.folds.front().is_whole_run;
  if (traits.is_loader && !IsOfNote(traits) && !options.rank) return absl::OkStatus();
  process.last_state = state.ToSnapshot();
  process.last_state->folds = process.log.folds;
  // One that was recovered may name a stack that the log lacks.
  for (format::Fold& fold : process.last_state->folds) fold.stack = 0;
  process.is_log_full = state.is_full();
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<fs::path>> ProcessFolders(const fs::path& path) {
  if (Exists(path / format::kLogFile)) return std::vector{path};
  absl::StatusOr<std::vector<fs::path>> folders = Entries(path);
  if (folders.ok()) {
    // One that may not be entered counts, so that its error is told.
    std::erase_if(*folders, [](const fs::path& folder) {
      std::error_code error;
      return !fs::exists(folder / format::kLogFile, error) && error != std::errc::permission_denied;
    });
  }
  return folders;
}

absl::StatusOr<Listing> ListProcesses(const fs::path& path, const ListOptions& options) {
  const absl::StatusOr<std::vector<fs::path>> folders = ProcessFolders(path);
  if (!folders.ok()) return folders.status();
  Listing listing;
  if (!options.rank) listing.unreadable = Unrecorded(path);
  if (folders->empty() && listing.unreadable.empty() && !Exists(path / format::kRunFile)) {
    std::string message = path.string() + ": this folder has no vramtrace recording in it";
    const std::vector<fs::path> files = EntriesIfAny(path);
    const auto pickle = std::ranges::find(files, ".pickle", &fs::path::extension);
    if (pickle != files.end())
      message += "; give PyTorch's snapshots one at a time, such as " + pickle->string();
    return absl::NotFoundError(message);
  }
  const bool have_runs_ended = SurveyRuns(path).HaveAllEnded();
  std::vector<ProcessFolder> all(folders->size());
  std::vector<Traits> all_traits(all.size());
  std::vector<absl::Status> statuses(all.size());
  const auto read = [&](size_t i) {
    all[i].path = (*folders)[i];
    statuses[i] = Read(options, all[i], all_traits[i]);
    if (all[i].life == Life::kUnknown && have_runs_ended) all[i].life = Life::kKilled;
    const std::vector<format::Note>& notes = all[i].log.notes;
    if (!notes.empty() && notes.back().text.ends_with(format::kLogIsCut))
      all[i].life = Life::kUnknown;
  };
  ForEachInParallel(all.size(), read, options.progress, "reading logs");

  std::vector<ProcessFolder> readable;
  std::vector<Traits> traits;
  for (size_t i = 0; i < all.size(); ++i) {
    const format::Process& who = all_traits[i].process;
    if (options.rank && who.rank != *options.rank) continue;
    if (!statuses[i].ok()) {
      listing.unreadable.push_back({who, all[i].path, std::string(statuses[i].message())});
      continue;
    }
    readable.push_back(std::move(all[i]));
    traits.push_back(std::move(all_traits[i]));
  }
  for (const Choice& choice : Choose(traits)) {
    listing.processes.push_back(std::move(readable[choice.index]));
    listing.processes.back().is_rank = choice.is_rank;
    const ProcessFolder& process = listing.processes.back();
    if (process.life != Life::kStopped) continue;
    std::erase_if(listing.unreadable,
                  [mark = MarkOf(process.path)](const auto& one) { return one.folder == mark; });
  }
  return listing;
}

}  // namespace vramtrace::recording
