#include "tracker/analysis/pipeline/nearest_graphs.h"

#include <unistd.h>

#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "tracker/analysis/leaks/analyze.h"
#include "tracker/analysis/leaks/found_folds.h"
#include "tracker/read/records/brief_reader.h"
#include "tracker/read/run/files.h"
#include "tracker/read/run/liveness.h"

namespace vramtrace::recording {
namespace {

namespace fs = std::filesystem;

std::string FileOfFold(uint32_t id) { return absl::StrFormat("fold-%04u.vrt", id - 1); }

}  // namespace

NearestGraphs FindNearestGraphs(Reader& reader, const std::string& path,
                                const format::Snapshot& snapshot) {
  NearestGraphs nearest;
  const uint32_t fold = snapshot.info.fold;
  if (!format::IsGraphLeftOut(snapshot.info) || fold == 0 || fold > snapshot.folds.size() ||
      analysis::FoundFoldOf(snapshot) != nullptr)
    return nearest;
  const fs::path folder = fs::path(path).parent_path();
  std::vector<std::string> names;
  const auto take = [&](const std::string& name, bool is_later) {
    const absl::StatusOr<format::SnapshotFile> file = format::ReadSnapshotFile(folder / name);
    if (!file.ok() || file->contents.nodes.empty() ||
        !analysis::IsSameProcess(file->contents.process, snapshot.process) ||
        (file->contents.info.time >= snapshot.info.time) != is_later)
      return false;
    absl::StatusOr<format::Snapshot> loaded = reader.Load(folder / name);
    if (!loaded.ok()) return false;
    (is_later ? nearest.witnesses.later : nearest.witnesses.earlier) = *std::move(loaded);
    names.push_back(name);
    return true;
  };
  for (uint32_t id = fold - 1; id > 0; --id) {
    if (take(format::LateGraphFile(FileOfFold(id)), false) || take(FileOfFold(id), false)) break;
  }
  for (uint32_t id = fold; id == fold || HasSnapshot(folder / FileOfFold(id)); ++id) {
    if (take(FileOfFold(id), true) || take(format::LateGraphFile(FileOfFold(id)), true)) break;
  }
  nearest.note = absl::StrCat(FileOfFold(fold), " has no holder graph",
                              names.empty() ? ", nor has any snapshot beside it"
                                            : ". The nearest: " + absl::StrJoin(names, ", "),
                              ".");
  return nearest;
}

void NameSnapshot(Reader& reader, const std::string& path) {
  absl::StatusOr<format::SnapshotFile> file = format::ReadSnapshotFile(path);
  if (!file.ok() || file->contents.info.is_resolved) return;
  format::Snapshot& part = file->contents;
  if (!file->basis) {
    reader.Load(path).IgnoreError();
  } else if (part.nodes.empty() && part.edges.empty() && part.process.host == ThisHost() &&
             access(path.c_str(), W_OK) == 0) {
    reader.Resolve(part);
    format::WriteSnapshot(part, &*file->basis, path);
  }
}

}  // namespace vramtrace::recording
