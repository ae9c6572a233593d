// Where no fold was marked, the last snapshot may come after the program has let go of what grew.
// An earlier one then tells more.
#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "tracker/analysis/growth/step_growth.h"
#include "tracker/analysis/leaks/found_folds.h"
#include "tracker/analysis/pipeline/recording.h"
#include "tracker/common/format/chunk.h"
#include "tracker/read/run/files.h"

namespace vramtrace::recording {
namespace {

namespace fs = std::filesystem;
using analysis::ProcessResult;

// Whether a device that shrank in `late` grew in `early`.
bool HidesGrowth(const ProcessResult& late, const ProcessResult* early) {
  return std::any_of(late.devices.begin(), late.devices.end(), [&](const auto& device) {
    if (device.growth.value_or(0) >= 0) return false;
    return early == nullptr ||
           std::any_of(early->devices.begin(), early->devices.end(), [&](const auto& other) {
             return other.device == device.device && other.growth.value_or(0) > 0;
           });
  });
}

}  // namespace

absl::Status Reader::AddGrowthOfSteps(ProcessResult& result) {
  const fs::path path = fs::path(result.folder) / format::kStepsFile;
  if (!HasSnapshot(path)) return absl::OkStatus();
  const absl::StatusOr<ProcessResult> earlier = ReportSnapshot(path);
  if (earlier.ok() && earlier->process.start_time == result.process.start_time)
    analysis::AddEarlierGrowth(*earlier, result);
  return earlier.status();
}

absl::Status Reader::Reconsider(const format::Snapshot& last, const format::Snapshot* previous,
                                ProcessResult& result) {
  if (last.info.fold == 1 && !last.folds.empty() && last.folds.front().is_whole_run)
    return AddGrowthOfSteps(result);
  const format::Fold* fold = analysis::FoundFoldOf(last);
  const format::Fold* before = previous != nullptr ? analysis::FoundFoldOf(*previous) : nullptr;
  if (fold == nullptr || before == nullptr || fold->ending == format::Ending::kNextModel ||
      before->ending != format::Ending::kNextModel)
    return absl::OkStatus();
  if (before->id == 1 && fold->ending == format::Ending::kExit) {
    result.notes.emplace_back(
        "The second fold ended only as the program did, so what the loop's caller kept is not "
        "seen. Run three folds or more, or mark them.");
  }
  if (before->id == 1 || !HidesGrowth(result, nullptr)) return absl::OkStatus();
  absl::StatusOr<ProcessResult> early =
      ReportSnapshot(fs::path(result.folder) / fs::path(before->snapshot).filename());
  if (!early.ok() || !HidesGrowth(result, &*early)) return early.status();
  early->folds = std::move(result.folds);
  early->notes.push_back(absl::StrCat("This is as ", before->name,
                                      " ended: what had piled up was released before the last "
                                      "fold's snapshot."));
  result = *std::move(early);
  return absl::OkStatus();
}

}  // namespace vramtrace::recording
