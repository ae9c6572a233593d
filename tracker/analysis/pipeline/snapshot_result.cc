#include "tracker/analysis/pipeline/snapshot_result.h"

#include <algorithm>

#include "tracker/analysis/leaks/found_folds.h"
#include "tracker/analysis/pipeline/conclude.h"
#include "tracker/analysis/pipeline/find_nearby_graphs.h"
#include "tracker/analysis/pipeline/ooms.h"
#include "tracker/read/records/cut.h"
#include "tracker/read/run/files.h"
#include "tracker/read/run/fold_files.h"

namespace vramtrace::analysis {
namespace {

namespace fs = std::filesystem;
using format::EndReason;
using format::Snapshot;

// Growth is measured from the first fold's snapshot and from so many before the last. The ages of
// the blocks that survive tell the rest, so a long run costs no more than a short one.
constexpr size_t kRecentSnapshots = 3;

// Only its graph tells a found fold's leftovers from the model that the loop still uses.
bool LacksLoopVariables(const Snapshot& snapshot) {
  return FoundFoldOf(snapshot) != nullptr && snapshot.info.is_graph_omitted();
}

// The snapshots that `last` is compared with, in order of time.
class EarlierSnapshots {
 public:
  EarlierSnapshots(run::Loader& loader, fs::path folder, const Snapshot& last)
      : loader_(loader), folder_(std::move(folder)), last_(last) {
    if (last.info.fold != 0) folds_ = run::FoldsWithSnapshots(last.folds);
    std::erase_if(folds_, [&](const format::Fold* fold) { return fold->id == last.info.fold; });
  }

  // Loads none if the latest is missing or cut short. Other damage to that one is an error, and
  // damaged older ones are skipped.
  absl::Status Load() {
    size_t next = folds_.size();
    while (next > 0 && snapshots_.size() < kRecentSnapshots && !has_met_cell_) {
      const absl::Status status = Add(*folds_[--next]);
      if (status.ok() || !snapshots_.empty()) continue;
      return absl::IsNotFound(status) || format::IsCutShort(status) ? absl::OkStatus() : status;
    }
    if (next > 0 && !has_met_cell_) Add(*folds_.front()).IgnoreError();
    std::ranges::reverse(snapshots_);
    return absl::OkStatus();
  }

  const std::vector<Snapshot>& snapshots() const { return snapshots_; }
  // Null unless there were earlier folds, and none could be used.
  const format::Fold* missing() const {
    return snapshots_.empty() && !folds_.empty() ? folds_.back() : nullptr;
  }

 private:
  absl::Status Add(const format::Fold& fold) {
    const fs::path path = run::SnapshotOf(folder_, fold);
    if (!run::HasSnapshot(path)) return absl::NotFoundError("");
    absl::StatusOr<Snapshot> loaded = loader_.Load(path);
    if (!loaded.ok()) return loaded.status();
    if (!loaded->process.IsSame(last_.process) || loaded->info.fold != fold.id)
      return absl::NotFoundError("");
    // Folds inside a notebook's cell or a test are not compared with earlier cells or tests.
    has_met_cell_ = loaded->info.occasion != last_.info.occasion;
    if (has_met_cell_ && !snapshots_.empty()) return absl::OkStatus();
    // One that still counts the loop's own model cannot be compared with one that does not.
    if (LacksLoopVariables(*loaded) == LacksLoopVariables(last_))
      snapshots_.push_back(*std::move(loaded));
    return absl::OkStatus();
  }

  run::Loader& loader_;
  const fs::path folder_;
  const Snapshot& last_;
  std::vector<const format::Fold*> folds_;
  std::vector<Snapshot> snapshots_;
  bool has_met_cell_ = false;
};

// The last found fold may end only after the program has let go of what piled up. The one before
// then tells more.
absl::Status PreferFoldBefore(run::Loader& loader, const format::Fold& last,
                              const format::Fold& before, ProcessResult& result) {
  if (last.end_reason == EndReason::kNextModel || before.end_reason != EndReason::kNextModel)
    return absl::OkStatus();
  if (before.id == 1 && last.end_reason == EndReason::kExit)
    result.notes.emplace_back(note::TooFewFoundFolds{});
  if (before.id == 1 || std::ranges::none_of(result.devices, &DeviceResult::has_shrunk))
    return absl::OkStatus();
  absl::StatusOr<ProcessResult> early =
      ResultOfSnapshot(loader, run::SnapshotOf(result.folder, before));
  if (!early.ok()) return early.status();
  const auto hides_growth = [&](const DeviceResult& device) {
    const DeviceResult* then = early->Find(device.device);
    return device.has_shrunk && then != nullptr && then->growth > device.growth;
  };
  if (std::ranges::none_of(result.devices, hides_growth)) return absl::OkStatus();
  early->folds = std::move(result.folds);
  early->notes.emplace_back(note::ReleasedBeforeLastFold{before.name});
  result = *std::move(early);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ProcessResult> ResultOfSnapshot(run::Loader& loader, const fs::path& path,
                                               const format::History* log) {
  const absl::StatusOr<Snapshot> last = loader.Load(path);
  if (!last.ok()) return last.status();
  EarlierSnapshots earlier(loader, path.parent_path(), *last);
  absl::Status status = earlier.Load();
  if (!status.ok()) return status;

  ProcessResult result =
      AnalyzeFolds(*last, earlier.snapshots(), FindNearbyGraphs(loader, path, *last), log);
  result.lacks_loop_variables = LacksLoopVariables(*last);
  result.folder = path.parent_path();
  AddOom(*last, result);
  if (last->info.is_python_unsupported)
    result.notes.emplace_back(note::PythonUnsupported{last->info.python_gap});
  if (const format::Fold* missing = earlier.missing())
    result.notes.emplace_back(note::GrowthUnknown{missing->snapshot});

  if (FoundFoldOf(*last) != nullptr && !earlier.snapshots().empty()) {
    if (const format::Fold* before = FoundFoldOf(earlier.snapshots().back()))
      status = PreferFoldBefore(loader, *FoundFoldOf(*last), *before, result);
  }
  if (!status.ok()) return status;
  return result;
}

}  // namespace vramtrace::analysis
