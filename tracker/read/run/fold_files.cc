#include "tracker/read/run/fold_files.h"

#include <algorithm>
#include <functional>

#include "absl/strings/str_cat.h"
#include "tracker/common/forecast/forecast.h"
#include "tracker/read/run/files.h"

namespace vramtrace::run {
namespace {

namespace fs = std::filesystem;

bool HasEndedFold(const ProcessFolder& process) {
  return !FoldsWithSnapshots(process.log.folds).empty();
}

}  // namespace

std::vector<const format::Fold*> FoldsWithSnapshots(const std::vector<format::Fold>& folds) {
  std::vector<const format::Fold*> ended = forecast::InOrderOfEnd(folds);
  std::erase_if(ended, [](const format::Fold* fold) { return fold->snapshot.empty(); });
  return ended;
}

fs::path SnapshotOf(const fs::path& folder, const format::Fold& fold) {
  return folder / fs::path(fold.snapshot).filename();
}

bool HasFolds(const ProcessFolder& process) {
  const std::vector<format::Fold>& folds = process.log.folds;
  return !folds.empty() && folds.front().kind() != format::FoldKind::kWholeRun;
}

absl::StatusOr<fs::path> ChooseSnapshot(const fs::path& path) {
  if (!IsFolder(path)) return path;
  absl::StatusOr<Listing> listing = ListProcesses(path, {});
  if (!listing.ok()) return listing.status();
  if (!listing->unreadable.empty()) return absl::DataLossError(listing->unreadable.front().error);
  std::vector<ProcessFolder>* processes = &listing->processes;
  if (std::any_of(processes->begin(), processes->end(), HasFolds))
    std::erase_if(*processes, std::not_fn(HasFolds));
  if (std::any_of(processes->begin(), processes->end(), HasEndedFold))
    std::erase_if(*processes, std::not_fn(HasEndedFold));
  if (processes->size() > 1) {
    return absl::InvalidArgumentError(
        absl::StrCat(path.string(), ": this run has ", processes->size(),
                     " processes; give one's folder, such as ", processes->front().path.string()));
  }
  if (processes->empty() || !HasEndedFold(processes->front()))
    return absl::NotFoundError(
        absl::StrCat(path.string(), ": no fold ended in this run, so it has no snapshot"));
  return SnapshotOf(processes->front().path,
                    *FoldsWithSnapshots(processes->front().log.folds).back());
}

}  // namespace vramtrace::run
