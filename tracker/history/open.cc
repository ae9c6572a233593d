#include "tracker/history/open.h"

#include "absl/strings/str_cat.h"
#include "tracker/history/log_trace.h"
#include "tracker/history/snapshot_trace.h"
#include "tracker/pytorch/read.h"
#include "tracker/pytorch/trace.h"
#include "tracker/recording/files.h"
#include "tracker/recording/recording.h"

namespace vramtrace::history {

absl::StatusOr<std::vector<std::string>> ListTraces(const std::string& path,
                                                    std::optional<int32_t> rank) {
  if (!recording::IsFolder(path)) return std::vector{path};
  const absl::StatusOr<recording::Listing> listing =
      recording::ListProcesses(path, {.rank = rank, .with_last_states = false, .needs_logs = true});
  if (!listing.ok()) return listing.status();
  if (!listing->unreadable.empty()) {
    std::string message = listing->unreadable.front().error;
    if (!listing->processes.empty())
      message += "; the others can be given one at a time, such as " +
                 listing->processes.front().path.string();
    return absl::DataLossError(message);
  }
  if (listing->processes.empty() && rank)
    return absl::NotFoundError(absl::StrCat(path, ": this run has no rank ", *rank));
  std::vector<std::string> paths;
  paths.reserve(listing->processes.size());
  for (const recording::ProcessFolder& process : listing->processes) paths.push_back(process.path);
  return paths;
}

absl::StatusOr<std::unique_ptr<Trace>> OpenTrace(const std::string& path) {
  if (recording::IsFolder(path)) return OpenLog(path);
  if (pytorch::IsSnapshotFile(path)) {
    absl::StatusOr<pytorch::Snapshot> imported = pytorch::ReadFile(path);
    if (!imported.ok()) return imported.status();
    return pytorch::TraceOf(*std::move(imported));
  }
  absl::StatusOr<format::Snapshot> snapshot = recording::Reader().Load(path);
  if (!snapshot.ok()) return snapshot.status();
  return TraceOf(*std::move(snapshot));
}

}  // namespace vramtrace::history
