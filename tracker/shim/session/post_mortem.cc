#include "tracker/shim/session/post_mortem.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "tracker/shim/recorder/fold_recorder.h"
#include "tracker/shim/recorder/recorder.h"
#include "tracker/shim/runtime/allowance.h"
#include "tracker/shim/session/pending.h"
#include "tracker/shim/session/room.h"
#include "tracker/shim/session/session.h"

namespace vramtrace::session {
namespace {

using namespace std::chrono_literals;
using recorder::BlockTable;
using recorder::FoldRecorder;
using recorder::Recorder;

// A search that fails by the hundred keeps the snapshots of its first failures and its latest.
constexpr size_t kFirstKept = 2;
constexpr size_t kLatestKept = 6;

class Series {
 public:
  bool IsEcho(const Failure& failure, uint64_t end_block) {
    const MutexLock lock(mutex_);
    return std::exchange(last_end_block_, end_block) == end_block && failure.requested == 0;
  }

  // A failure in a later fold is likelier to have a new cause, so it may cost more.
  bool DeservesSnapshot(size_t folds) {
    const MutexLock lock(mutex_);
    const bool is_deserved = taken_ < kFirstKept || allowance.IsWithin(1s, 50) ||
                             (folds != last_folds_ && allowance.IsWithin(10s, 10));
    if (is_deserved) ++taken_;
    if (is_deserved) last_folds_ = folds;
    return is_deserved;
  }

  void Keep(const std::string& path) {
    const MutexLock lock(mutex_);
    kept_.push_back(path);
    if (kept_.size() <= kFirstKept + kLatestKept) return;
    RemoveSnapshot(kept_[kFirstKept]);
    kept_.erase(kept_.begin() + kFirstKept);
  }

  Allowance allowance;

 private:
  Mutex mutex_;
  uint64_t last_end_block_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t last_folds_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t taken_ ABSL_GUARDED_BY(mutex_) = 0;
  std::vector<std::string> kept_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

std::optional<format::Oom> RecordOom(const Failure& failure) {
  Recorder& recorder = Recorder::Get();
  Settle();
  Series& series = PerProcess<Series>();
  const FoldRecorder::Progress progress = FoldRecorder::Get().ProgressSoFar();
  if (series.IsEcho(failure, progress.end_block)) return std::nullopt;
  format::Oom oom{.device = failure.device,
                  .requested = failure.requested,
                  .stack = recorder.CurrentStack(),
                  .source = failure.source};
  if (failure.device >= 0 && probes.read_card != nullptr) {
    if (const auto card = probes.read_card(failure.device)) oom.cards = {*card};
  }
  Room room = RoomOn(failure.device, oom.cards);
  if (failure.allowed) {
    const uint64_t reserved =
        std::min(*failure.allowed, recorder.Query(&BlockTable::SegmentBytesOn, failure.device));
    room = {static_cast<int64_t>(*failure.allowed),
            static_cast<int64_t>(*failure.allowed - reserved), format::OomLimit::kFraction};
  }
  oom.total = room.total;
  oom.free = room.free;
  oom.limit = room.limit;
  // The log comes first, so that the failure is known even if the snapshot is never finished.
  const bool has_snapshot = series.DeservesSnapshot(progress.folds);
  recorder.AddOom(oom, has_snapshot);
  if (has_snapshot) {
    const auto begin = Allowance::Clock::now();
    series.Keep(TakePostMortem(oom));
    series.allowance.ChargeSince(begin, RecentSearchTime());
  }
  return oom;
}

}  // namespace vramtrace::session
