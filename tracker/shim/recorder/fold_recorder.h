// Keeps the list of folds, with the memory that each one used, and logs it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "tracker/shim/recorder/recorder.h"

namespace vramtrace::recorder {

// What a fold or a snapshot records that the recorder cannot know.
struct Surroundings {
  std::vector<format::Card> cards;
  std::map<format::Device, uint64_t> free;  // Where it is known.
  std::vector<format::Oom> ooms;
};

class FoldRecorder {
 public:
  static FoldRecorder& Get() { return PerProcess<FoldRecorder>(); }
  FoldRecorder() : FoldRecorder(Recorder::Get()) {}
  explicit FoldRecorder(Recorder& recorder) : recorder_(recorder) {}

  std::vector<format::Fold> Folds();
  uint64_t FirstBlockOfFolds();  // 0 if there is no fold.

  struct Progress {
    uint64_t end_block;
    size_t folds;
  };
  Progress ProgressSoFar();

  // Counts an allocation that LibTorch retried, and that was never recorded as a failure.
  void CountRetry();

  // Each returns the fold's id. SnapshotRecorder::Begin ends it. An empty name becomes "fold N".
  uint32_t BeginFold(const std::string& name);
  uint32_t BeginWholeRunFold();
  // Call once the snapshot's file is written, or readers can wait for it. It may end no fold.
  void LogEndOfFold(const format::Snapshot& snapshot);

  // Found folds follow one another, and may begin and end in the past. The log learns of the end
  // of one that has a snapshot from LogEndOfFold.
  void BeginFoundFold(format::Fold fold);
  format::Fold EndFoundFold(format::EndReason reason, std::optional<uint64_t> end_block,
                            bool has_snapshot, const Surroundings& surroundings);
  void WithdrawFoundFolds();

  // These place a found fold's start by where blocks were allocated. See StackTable::SiteOf.
  using Sites = std::unordered_set<uint32_t>;
  Sites SitesOfFirstStacks(uint32_t count);
  // The first live block in [begin, end) from one of the sites, or `end`. The sites that have such
  // a block are added to `used`.
  uint64_t FirstBlockFrom(const Sites& sites, uint64_t begin, uint64_t end, Sites* used = nullptr);
  // For each device and site, how many of the bytes that are live now it had allocated by the end
  // of each found fold but the last.
  std::map<std::pair<format::Device, uint32_t>, std::vector<uint64_t>> SurvivorsBySite();

 private:
  friend class SnapshotRecorder;

  // Tells the compiler's analysis that the caller's lock is this one too.
  void AssertLocked() const ABSL_ASSERT_EXCLUSIVE_LOCK(recorder_.mutex_) {}

  void Log(const format::Fold& fold) ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_.mutex_);
  uint32_t Begin(format::Fold fold) ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_.mutex_);
  void End(format::Fold& fold, uint64_t end_block, const Surroundings& surroundings)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_.mutex_);
  void UpdateOpenFolds() ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_.mutex_);

  Recorder& recorder_;
  std::vector<format::Fold> folds_ ABSL_GUARDED_BY(recorder_.mutex_);
  size_t first_open_ ABSL_GUARDED_BY(recorder_.mutex_) = 0;  // No fold before this index is open.
  uint32_t retries_ ABSL_GUARDED_BY(recorder_.mutex_) = 0;
};

}  // namespace vramtrace::recorder
