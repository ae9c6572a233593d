#include "tracker/analysis/pipeline/find_nearby_graphs.h"

#include <vector>

#include "absl/strings/str_format.h"
#include "tracker/analysis/leaks/found_folds.h"
#include "tracker/read/records/brief_reader.h"
#include "tracker/read/run/files.h"

namespace vramtrace::analysis {
namespace {

namespace fs = std::filesystem;

std::string FileOfFold(uint32_t id) { return absl::StrFormat("fold-%04u.vrt", id - 1); }

}  // namespace

NearbyGraphs FindNearbyGraphs(run::Loader& loader, const std::string& path,
                              const format::Snapshot& snapshot) {
  NearbyGraphs nearby;
  const uint32_t fold = snapshot.info.fold;
  if (!snapshot.info.is_graph_omitted() || fold == 0 || fold > snapshot.folds.size() ||
      FoundFoldOf(snapshot) != nullptr)
    return nearby;
  const fs::path folder = fs::path(path).parent_path();
  nearby.files.emplace(note::NearbyGraphFiles{FileOfFold(fold)});
  const auto take = [&](const std::string& name, bool is_later) {
    const absl::StatusOr<format::SnapshotFile> file = format::ReadSnapshotFile(folder / name);
    if (!file.ok() || file->contents.nodes.empty() ||
        !file->contents.process.IsSame(snapshot.process) ||
        (file->contents.info.time >= snapshot.info.time) != is_later)
      return false;
    absl::StatusOr<format::Snapshot> loaded = loader.Load(folder / name);
    if (!loaded.ok()) return false;
    (is_later ? nearby.later : nearby.earlier) = *std::move(loaded);
    nearby.files->lenders.push_back(name);
    return true;
  };
  for (uint32_t id = fold - 1; id > 0; --id) {
    if (take(format::LateGraphFile(FileOfFold(id)), false) || take(FileOfFold(id), false)) break;
  }
  for (uint32_t id = fold; id == fold || run::HasSnapshot(folder / FileOfFold(id)); ++id) {
    if (take(FileOfFold(id), true) || take(format::LateGraphFile(FileOfFold(id)), true)) break;
  }
  return nearby;
}

}  // namespace vramtrace::analysis
