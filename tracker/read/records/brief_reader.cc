#include "tracker/read/records/brief_reader.h"

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"

namespace vramtrace::format {
namespace {

namespace fs = std::filesystem;

// Moves the records whose keys have not been seen.
template <class T, class Key, class Seen>
void TakeUnseen(std::vector<T>& from, Key T::*key, Seen& seen, std::vector<T>& to) {
  for (T& record : from) {
    if (seen.insert(record.*key).second) to.push_back(std::move(record));
  }
}

// Goes back in time from a brief snapshot, so the first record that it meets of anything stands.
class Assembly {
 public:
  explicit Assembly(SnapshotFile& newest) {
    whole_.process = newest.contents.process;
    whole_.info = newest.contents.info;
    whole_.crowds = std::move(newest.contents.crowds);
    whole_.pools = std::move(newest.contents.pools);
    whole_.totals = std::move(newest.contents.totals);
    whole_.cards = std::move(newest.contents.cards);
  }

  void Add(SnapshotFile& file) {
    Snapshot& part = file.contents;
    whole_.info.is_resolved &= part.info.is_resolved;
    std::erase_if(part.folds, [&](const Fold& fold) { return fold.id >= first_fold_; });
    if (!part.folds.empty()) first_fold_ = part.folds.front().id;
    std::move(part.folds.begin(), part.folds.end(), std::back_inserter(whole_.folds));
    TakeUnseen(part.notes, &Note::text, notes_, whole_.notes);
    TakeUnseen(part.modules, &Module::id, modules_, whole_.modules);
    TakeUnseen(part.codes, &Code::id, codes_, whole_.codes);
    TakeUnseen(part.frames, &Frame::id, frames_, whole_.frames);
    TakeUnseen(part.stacks, &Stack::id, stacks_, whole_.stacks);
    TakeUnseen(part.blocks, &Block::id, blocks_, whole_.blocks);
    TakeUnseen(part.owners, &Owner::block, owners_, whole_.owners);
    std::move(part.locations.begin(), part.locations.end(), std::back_inserter(whole_.locations));
    std::move(part.sources.begin(), part.sources.end(), std::back_inserter(whole_.sources));
    if (!file.basis) return;
    blocks_.insert(file.basis->freed_blocks.begin(), file.basis->freed_blocks.end());
    owners_.insert(file.basis->freed_blocks.begin(), file.basis->freed_blocks.end());
  }

  Snapshot Finish() && {
    SortById(whole_.folds);
    SortById(whole_.modules);
    SortById(whole_.codes);
    SortById(whole_.frames);
    SortById(whole_.stacks);
    SortById(whole_.blocks);
    return std::move(whole_);
  }

 private:
  Snapshot whole_;
  uint32_t first_fold_ = UINT32_MAX;
  absl::flat_hash_set<std::string> notes_;
  absl::flat_hash_set<uint64_t> modules_, codes_, frames_, stacks_, blocks_, owners_;
};

}  // namespace

absl::StatusOr<Snapshot> AssembleSnapshot(const std::string& path) {
  absl::StatusOr<SnapshotFile> file = ReadSnapshotFile(path);
  if (!file.ok()) return file.status();
  if (!file->basis) return std::move(file->contents);
  const auto fault = [&](const absl::Status& cause) {
    return absl::Status(
        cause.code(),
        absl::StrCat(path, ": this snapshot builds on earlier folds' files in its folder; ",
                     cause.message()));
  };
  std::error_code error;
  const fs::path real = fs::canonical(path, error);
  const fs::path folder = (error ? fs::path(path) : real).parent_path();
  const Process process = file->contents.process;
  Assembly assembly(*file);
  absl::flat_hash_set<std::string> visited;
  for (assembly.Add(*file); file->basis; assembly.Add(*file)) {
    const Basis basis = *std::move(file->basis);
    const std::string next = folder / fs::path(basis.file).filename();
    file = ReadSnapshotFile(next);
    if (!file.ok()) return fault(file.status());
    if (!visited.insert(next).second || file->contents.info.time != basis.time ||
        file->contents.process.start_time != process.start_time)
      return fault(absl::DataLossError(next + " is not the one that was recorded with it"));
  }
  return std::move(assembly).Finish();
}

}  // namespace vramtrace::format
