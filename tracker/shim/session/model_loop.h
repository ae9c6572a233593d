// Records the passes of the program's loop over models as found folds: where each begins and ends,
// and which variables are the loop's own. The command judges what they leave. Call it inside
// Guarded(), and on one thread at a time unless a method says otherwise.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <optional>

#include "tracker/shim/folds/recogniser.h"
#include "tracker/shim/recorder/fold_recorder.h"

namespace vramtrace::session {

class ModelLoop {
 public:
  // Ends the open fold, and begins the one whose first parameter is being made at `path`.
  void BeginNextFold(const folds::Repetition& repetition, const folds::CallPath& path,
                     const folds::RecordingPoint& now);
  // Ends the open fold, if it is this thread's.
  void EndLoop();
  void EndAtExit();
  // Deletes the folds and their snapshots.
  void Withdraw();

  // Any thread may call these three.
  uint32_t fold_count() const { return fold_count_; }
  bool was_left() const { return left_at_ != 0; }
  // Later blocks are not the open fold's. Returns false if that is no news, or another thread's.
  bool MarkLeft();

 private:
  void Begin(format::Fold fold);
  // Blocks from `end_block` on are not the fold's.
  void End(format::EndReason reason, std::optional<uint64_t> end_block, bool has_snapshot);
  bool DeservesSnapshot(bool is_essential) const;
  std::optional<uint64_t> TakeLeftAt();

  std::atomic<uint32_t> fold_count_ = 0;
  std::atomic<uint64_t> left_at_ = 0;   // The first block after the loop.
  std::atomic<pid_t> loop_thread_ = 0;  // Of the open fold, unless several threads have had folds.
  pid_t last_thread_ = 0;
  bool has_many_threads_ = false;
  bool is_open_ = false;
  bool has_ended_loop_ = false;
  uint64_t first_block_ = 0;  // Of the first fold.
  uint64_t end_block_ = 0;    // Of the last to end.
  uint64_t begin_time_ = 0;   // Of the latest.
  // The sites that had allocated by the time that the loop made its first parameter.
  recorder::FoldRecorder::Sites early_sites_;
  folds::CallPath path_;  // Where the latest fold began.
  folds::Loop loop_;
};

}  // namespace vramtrace::session
