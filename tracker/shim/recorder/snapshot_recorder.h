// Fills a snapshot from the recorder's tables, and writes its file. Other threads go on allocating
// between these calls.
#pragma once

#include <cstdint>
#include <string>

#include "tracker/common/format/brief.h"
#include "tracker/shim/recorder/fold_recorder.h"

namespace vramtrace::recorder {

class SnapshotRecorder {
 public:
  static SnapshotRecorder& Get() { return PerProcess<SnapshotRecorder>(); }
  SnapshotRecorder() : SnapshotRecorder(FoldRecorder::Get()) {}
  explicit SnapshotRecorder(FoldRecorder& folds)
      : recorder_(folds.recorder_), fold_recorder_(folds) {}

  // A snapshot of the state now, with no blocks, graph or modules. Unless `ending_fold` is 0, that
  // fold ends here. The first `skipped_folds` are not listed.
  format::Snapshot Begin(uint32_t ending_fold, const Surroundings& surroundings = {},
                         size_t skipped_folds = 0);
  // Adds its blocks and their stacks. Those with ids under `first_block` may come as crowds.
  void AddBlocks(format::Snapshot& snapshot, uint64_t first_block = 0);
  // Drops the blocks that other threads have freed since, and brings in newer owners.
  void Refresh(format::Snapshot& snapshot);
  uint32_t InternModule(const format::Module& module);

  std::string ChoosePath(const format::Snapshot& snapshot);
  // Adds the modules and writes the file.
  void Write(format::Snapshot& snapshot, const std::string& path,
             const format::Basis* basis = nullptr);

 private:
  Recorder& recorder_;
  FoldRecorder& fold_recorder_;
  uint32_t numbered_files_ ABSL_GUARDED_BY(recorder_.mutex_) = 0;
};

}  // namespace vramtrace::recorder
