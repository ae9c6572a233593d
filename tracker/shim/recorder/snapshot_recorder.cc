#include "tracker/shim/recorder/snapshot_recorder.h"

#include <algorithm>
#include <system_error>

#include "tracker/shim/recorder/crowds.h"
#include "tracker/shim/recorder/process_folder.h"

namespace vramtrace::recorder {

using format::Block;

format::Snapshot SnapshotRecorder::Begin(uint32_t ending_fold, const Surroundings& surroundings,
                                         size_t skipped_folds) {
  format::Snapshot snapshot{.cards = surroundings.cards, .ooms = surroundings.ooms};
  const Recorder::Lock lock(recorder_);
  fold_recorder_.AssertLocked();
  recorder_.log_.Open();
  snapshot.process = recorder_.log_.process();
  snapshot.info = {.time = recorder_.tables_.clock.Now(),
                   .end_block = recorder_.tables_.next_block,
                   .fold = ending_fold};
  if (ending_fold != 0) {
    format::Fold& fold = fold_recorder_.folds_.at(ending_fold - 1);
    fold_recorder_.End(fold, recorder_.tables_.next_block, surroundings);
    snapshot.info.time = fold.end_time;
    snapshot.info.name = fold.name;
  }
  snapshot.folds.assign(fold_recorder_.folds_.begin() + static_cast<std::ptrdiff_t>(skipped_folds),
                        fold_recorder_.folds_.end());
  snapshot.notes = recorder_.log_.notes();
  return snapshot;
}

void SnapshotRecorder::AddBlocks(format::Snapshot& snapshot, uint64_t first_block) {
  const Recorder::Lock lock(recorder_);
  ExportBlocks(recorder_.tables_.blocks, first_block, snapshot);
  // Other threads may have allocated since the snapshot began.
  const auto is_later = [&](const Block& block) { return block.id >= snapshot.info.end_block; };
  if (std::erase_if(snapshot.blocks, is_later) == 0)
    snapshot.totals = recorder_.tables_.blocks.Totals();
  snapshot.owners = recorder_.tables_.blocks.Owners();
  recorder_.tables_.stacks.Export(snapshot);
}

void SnapshotRecorder::Refresh(format::Snapshot& snapshot) {
  const Recorder::Lock lock(recorder_);
  BlockTable* const blocks = &recorder_.tables_.blocks;
  const auto is_freed = [blocks](const Block& block) { return !blocks->Has(block); };
  if (std::erase_if(snapshot.blocks, is_freed) != 0) snapshot.totals.clear();
  snapshot.owners = blocks->Owners();
}

uint32_t SnapshotRecorder::InternModule(const format::Module& module) {
  const Recorder::Lock lock(recorder_);
  const uint32_t id = recorder_.tables_.stacks.InternModule(module);
  recorder_.log_.AppendNewStacks();
  return id;
}

std::string SnapshotRecorder::ChoosePath(const format::Snapshot& snapshot) {
  const uint32_t fold = snapshot.info.fold;
  const Recorder::Lock lock(recorder_);
  fold_recorder_.AssertLocked();
  return recorder_.log_.folder() + "/" +
         (fold != 0                ? fold_recorder_.folds_[fold - 1].snapshot
          : !snapshot.ooms.empty() ? snapshot.ooms.front().snapshot
                                   : FileName("snapshot", numbered_files_++));
}

void SnapshotRecorder::Write(format::Snapshot& snapshot, const std::string& path,
                             const format::Basis* basis) {
  {
    const Recorder::Lock lock(recorder_);
    recorder_.tables_.stacks.ExportModules(snapshot);
  }
  if (const int error = format::WriteSnapshot(snapshot, basis, path))
    throw std::system_error(error, std::generic_category(), "cannot write " + path);
}

}  // namespace vramtrace::recorder
