#include "tracker/shim/session/post_mortem.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "tracker/shim/recorder/fold_recorder.h"
#include "tracker/shim/recorder/recorder.h"
#include "tracker/shim/session/capacity.h"
#include "tracker/shim/session/session.h"
#include "tracker/shim/session/take_snapshot.h"
#include "tracker/shim/timing/signs.h"

namespace vramtrace::session {
namespace {

using recorder::BlockTable;
using recorder::FoldRecorder;
using recorder::Recorder;

// A search that fails by the hundred keeps the snapshots of its first failures and its latest.
constexpr size_t kFirstKept = 2;
constexpr size_t kLatestKept = 6;

class OomHistory {
 public:
  bool IsPassedOn(const FailedAllocation& failure, uint64_t end_block) {
    const MutexLock lock(mutex_);
    return std::exchange(last_end_block_, end_block) == end_block && failure.requested == 0;
  }

  void Keep(const std::string& path) {
    const MutexLock lock(mutex_);
    kept_.push_back(path);
    if (kept_.size() <= kFirstKept + kLatestKept) return;
    RemoveSnapshot(kept_[kFirstKept]);
    kept_.erase(kept_.begin() + kFirstKept);
  }

 private:
  Mutex mutex_;
  uint64_t last_end_block_ ABSL_GUARDED_BY(mutex_) = 0;
  std::vector<std::string> kept_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

std::optional<format::Oom> RecordOom(const FailedAllocation& failure) {
  Recorder& recorder = Recorder::Get();
  ReleaseReservation();
  OomHistory& history = PerProcess<OomHistory>();
  const FoldRecorder::Progress progress = FoldRecorder::Get().ProgressSoFar();
  if (history.IsPassedOn(failure, progress.end_block)) return std::nullopt;
  format::Oom oom{.device = failure.device,
                  .requested = failure.requested,
                  .stack = recorder.CurrentStack(),
                  .source = failure.source};
  if (failure.device >= 0 && probes.read_card != nullptr) {
    if (const auto card = probes.read_card(failure.device)) oom.cards = {*card};
  }
  Capacity capacity = CapacityOf(failure.device, oom.cards);
  if (failure.allowed) {
    const uint64_t reserved =
        std::min(*failure.allowed, recorder.Query(&BlockTable::SegmentBytesOn, failure.device));
    capacity = {static_cast<int64_t>(*failure.allowed),
                static_cast<int64_t>(*failure.allowed - reserved), format::OomLimit::kFraction};
  }
  oom.total = capacity.total;
  oom.free = capacity.free;
  oom.limit = capacity.limit;
  // The log comes first, so that the failure is known even if the snapshot is never finished.
  const bool has_snapshot =
      SnapshotPolicy::Get().Decide(
          {.occasion = Occasion::kOom, .fold = static_cast<uint32_t>(progress.folds)}) !=
      SnapshotKind::kNone;
  recorder.AddOom(oom, has_snapshot);
  if (has_snapshot) {
    const timing::Pause pause;
    SnapshotRequest request{
        .snapshot = BeginSnapshot(Occasion::kOom, {{oom.cards, {}, {oom}}, LivePools()})};
    request.snapshot.info.name = "out of memory";
    history.Keep(TakeSnapshot(std::move(request))->path());
  }
  return oom;
}

}  // namespace vramtrace::session
