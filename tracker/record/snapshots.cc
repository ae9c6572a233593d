// The recorder's part in a snapshot: the state that it starts from, and its file.
#include <algorithm>
#include <system_error>

#include "tracker/record/process_folder.h"
#include "tracker/record/recorder.h"

namespace vramtrace::record {

using format::Block;

format::Snapshot Recorder::Export(uint32_t ending_fold, const Surroundings& surroundings,
                                  size_t skipped_folds) {
  format::Snapshot snapshot{.cards = surroundings.cards, .ooms = surroundings.ooms};
  const Turn turn(*this);
  Open();
  snapshot.process = process_;
  snapshot.info = {.time = clock_.Now(), .end_block = next_block_, .fold = ending_fold};
  if (ending_fold != 0) {
    format::Fold& fold = folds_.at(ending_fold - 1);
    End(fold, next_block_, surroundings);
    snapshot.info.time = fold.end_time;
    snapshot.info.name = fold.name;
  }
  snapshot.folds.assign(folds_.begin() + static_cast<std::ptrdiff_t>(skipped_folds), folds_.end());
  snapshot.notes = notes_;
  blocks_.Export(snapshot);
  stacks_.Export(snapshot);
  return snapshot;
}

void Recorder::Refresh(format::Snapshot& snapshot) {
  format::Snapshot now;
  {
    const Turn turn(*this);
    blocks_.Export(now);
  }
  const size_t freed = std::erase_if(snapshot.blocks, [&](const Block& block) {
    return !std::binary_search(now.blocks.begin(), now.blocks.end(), block,
                               [](const Block& a, const Block& b) { return a.id < b.id; });
  });
  if (freed != 0) snapshot.totals.clear();
  snapshot.owners = std::move(now.owners);
}

uint32_t Recorder::InternModule(const format::Module& module) {
  const Turn turn(*this);
  const uint32_t id = stacks_.InternModule(module);
  FlushStackRecords();
  return id;
}

std::string Recorder::Save(format::Snapshot& snapshot, const char* file,
                           const format::Basis* basis) {
  const uint32_t fold = snapshot.info.fold;
  std::string path;
  {
    const Turn turn(*this);
    stacks_.ExportModules(snapshot);
    path = folder_ + "/" +
           (file != nullptr          ? file
            : fold != 0              ? folds_[fold - 1].snapshot
            : !snapshot.ooms.empty() ? snapshot.ooms.front().snapshot
                                     : FileName("snapshot", snapshot_count_++));
  }
  if (const int error = format::WriteSnapshot(snapshot, basis, path)) {
    throw std::system_error(error, std::generic_category(), "cannot write " + path);
  }
  const Turn turn(*this);
  if (fold == 0 || !log_) return path;
  for (const format::Card& card : snapshot.cards) Log(logged_cards_[card.device] = card);
  LogFold(folds_[fold - 1]);
  return path;
}

}  // namespace vramtrace::record
