// The recorder's part in a snapshot: the state that it starts from, and its file.
#include <algorithm>
#include <system_error>

#include "tracker/shim/recorder/crowds.h"
#include "tracker/shim/recorder/process_folder.h"
#include "tracker/shim/recorder/recorder.h"

namespace vramtrace::recorder {

using format::Block;

format::Snapshot Recorder::BeginSnapshot(uint32_t ending_fold, const Surroundings& surroundings,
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
  return snapshot;
}

void Recorder::AddBlocks(format::Snapshot& snapshot, uint64_t first_block) {
  const Turn turn(*this);
  ExportBlocks(blocks_, first_block, snapshot);
  // Other threads may have allocated since the snapshot began.
  const auto is_later = [&](const Block& block) { return block.id >= snapshot.info.end_block; };
  if (std::erase_if(snapshot.blocks, is_later) == 0) snapshot.totals = blocks_.Totals();
  snapshot.owners = blocks_.Owners();
  stacks_.Export(snapshot);
}

void Recorder::Refresh(format::Snapshot& snapshot) {
  const Turn turn(*this);
  if (std::erase_if(snapshot.blocks, [&](const Block& block) { return !blocks_.Has(block); }) != 0)
    snapshot.totals.clear();
  snapshot.owners = blocks_.Owners();
}

void Recorder::ForEachBlock(const std::function<void(const Block&)>& visit) {
  const Turn turn(*this);
  blocks_.ForEachBlock(visit);
}

bool Recorder::HasCardTensorOrBlockIn(uint64_t first, uint64_t end) {
  const Turn turn(*this);
  return blocks_.HasCardTensorOrBlockIn(first, end);
}

uint32_t Recorder::InternModule(const format::Module& module) {
  const Turn turn(*this);
  const uint32_t id = stacks_.InternModule(module);
  FlushStackRecords();
  return id;
}

std::string Recorder::ChoosePath(const format::Snapshot& snapshot) {
  const uint32_t fold = snapshot.info.fold;
  const Turn turn(*this);
  return folder_ + "/" +
         (fold != 0                ? folds_[fold - 1].snapshot
          : !snapshot.ooms.empty() ? snapshot.ooms.front().snapshot
                                   : FileName("snapshot", snapshot_count_++));
}

void Recorder::Write(format::Snapshot& snapshot, const std::string& path,
                     const format::Basis* basis) {
  {
    const Turn turn(*this);
    stacks_.ExportModules(snapshot);
  }
  if (const int error = format::WriteSnapshot(snapshot, basis, path))
    throw std::system_error(error, std::generic_category(), "cannot write " + path);
}

void Recorder::LogEndOfFold(const format::Snapshot& snapshot) {
  const Turn turn(*this);
  if (snapshot.info.fold == 0 || !log_) return;
  for (const format::Card& card : snapshot.cards) Log(logged_cards_[card.device] = card);
  LogFold(folds_[snapshot.info.fold - 1]);
}

void Recorder::WhileLocked(const std::function<void()>& work) {
  const Turn turn(*this);
  work();
}

void Recorder::ContinueInCopy() {
  std::ignore = log_.release();  // Its destructor would trim the program's file.
  is_closed_ = true;
  backlog_.ForgetLocks();
  mutex_.Unlock();
}

}  // namespace vramtrace::recorder
