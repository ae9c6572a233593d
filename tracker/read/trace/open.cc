#include "tracker/read/trace/open.h"

#include "absl/strings/str_cat.h"
#include "tracker/read/run/files.h"
#include "tracker/read/run/loader.h"
#include "tracker/read/run/processes.h"
#include "tracker/read/torch_snapshot/read.h"
#include "tracker/read/torch_snapshot/trace.h"
#include "tracker/read/trace/log_trace.h"
#include "tracker/read/trace/snapshot_trace.h"

namespace vramtrace::trace {

absl::StatusOr<std::vector<std::string>> ListTraces(const std::string& path,
                                                    std::optional<int32_t> rank) {
  if (!run::IsFolder(path)) return std::vector{path};
  const absl::StatusOr<run::Listing> listing =
      run::ListProcesses(path, {.rank = rank, .with_last_states = false, .needs_logs = true});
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
  for (const run::ProcessFolder& process : listing->processes) paths.push_back(process.path);
  return paths;
}

absl::StatusOr<std::unique_ptr<Trace>> OpenTrace(const std::string& path) {
  if (run::IsFolder(path)) return OpenLog(path);
  if (torch_snapshot::IsSnapshotFile(path)) {
    absl::StatusOr<torch_snapshot::Snapshot> imported = torch_snapshot::ReadFile(path);
    if (!imported.ok()) return imported.status();
    return std::unique_ptr<Trace>(
        std::make_unique<torch_snapshot::SnapshotTrace>(*std::move(imported)));
  }
  absl::StatusOr<format::Snapshot> snapshot = run::Loader().Load(path);
  if (!snapshot.ok()) return snapshot.status();
  return TraceOf(*std::move(snapshot));
}

}  // namespace vramtrace::trace
