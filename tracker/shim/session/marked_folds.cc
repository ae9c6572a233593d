#include "tracker/shim/session/marked_folds.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <optional>

#include "tracker/shim/recorder/fold_recorder.h"
#include "tracker/shim/recorder/snapshot_recorder.h"
#include "tracker/shim/runtime/allowance.h"
#include "tracker/shim/runtime/settings.h"
#include "tracker/shim/session/delta_encoder.h"
#include "tracker/shim/session/live_warnings.h"
#include "tracker/shim/session/omission.h"
#include "tracker/shim/session/take_snapshot.h"
#include "tracker/shim/timing/signs.h"

namespace vramtrace::session {
namespace {

using recorder::BlockTable;
using recorder::FoldRecorder;
using recorder::Recorder;
using recorder::SnapshotRecorder;

// Reading the devices can take longer than a short fold, so it gets this much, and 1% of the time.
constexpr auto kFreeReadingTime = std::chrono::milliseconds(200);
constexpr int kRunTimePerReadingTime = 100;

// No graph is taken under this lock, since that waits for the GIL.
struct MarkedState {
  Mutex mutex;
  DeltaEncoder encoder ABSL_GUARDED_BY(mutex);
  uint32_t last_fold ABSL_GUARDED_BY(mutex) = 0;
  std::vector<bool> lacks_graph ABSL_GUARDED_BY(mutex);  // By fold id.
  std::map<format::Device, uint64_t> capacities ABSL_GUARDED_BY(mutex);
  Allowance reading;
};

// Where reading is not affordable, there are no cards, and each device has its last capacity.
DeviceReadings ReadOrEstimateDevices(MarkedState& state, bool is_at_exit) {
  if (is_at_exit || GetSettings().graph_every == 1 ||
      state.reading.IsWithin(kFreeReadingTime, kRunTimePerReadingTime)) {
    const auto start = Clock::now();
    DeviceReadings readings = ReadDevices();
    state.reading.ChargeSince(start);
    return readings;
  }
  DeviceReadings readings{.pools = LivePools()};
  const MutexLock lock(state.mutex);
  for (const auto& [device, capacity] : state.capacities) {
    readings.surroundings.free[device] =
        capacity - std::min(capacity, Recorder::Get().Query(&BlockTable::FootprintOn, device));
  }
  return readings;
}

// Makes the snapshot list every fold but the first `skipped`, at least.
void ListFolds(format::Snapshot& snapshot, size_t skipped) {
  const uint32_t missing = snapshot.folds.front().id - 1;
  if (missing <= skipped) return;
  std::vector<format::Fold> folds = FoldRecorder::Get().Folds();
  snapshot.folds.insert(snapshot.folds.begin(), std::make_move_iterator(folds.begin()),
                        std::make_move_iterator(folds.begin() + missing));
}

void WriteDelta(MarkedState& state, format::Snapshot& snapshot, BlockRange reportable,
                bool needs_graph) {
  SnapshotRecorder& snapshots = SnapshotRecorder::Get();
  snapshots.AddBlocks(snapshot, reportable.first);
  const MutexLock lock(state.mutex);
  if (needs_graph) {
    OmitGraph(snapshot, GraphOmission::kToSaveTime);
    state.lacks_graph.resize(std::max<size_t>(state.lacks_graph.size(), snapshot.info.fold + 1));
    state.lacks_graph[snapshot.info.fold] = true;
  }
  // Another thread may have changed the basis since the snapshot began.
  ListFolds(snapshot, state.encoder.final_folds());
  const std::optional<format::Basis> basis = state.encoder.Encode(snapshot);
  snapshots.Write(snapshot, snapshots.ChoosePath(snapshot), basis ? &*basis : nullptr);
  FoldRecorder::Get().LogEndOfFold(snapshot);
}

}  // namespace

void EndMarkedFold(uint32_t id, bool is_at_exit) {
  const timing::Pause pause(true);
  const auto start = Clock::now();
  MarkedState& state = PerProcess<MarkedState>();
  const size_t skipped = [&] {
    const MutexLock lock(state.mutex);
    return std::min<size_t>(state.encoder.final_folds(), id - 1);
  }();
  format::Snapshot snapshot =
      BeginSnapshot(Occasion::kMarkedFold, ReadOrEstimateDevices(state, is_at_exit), id, skipped);
  const format::Fold& fold = snapshot.folds.at(id - 1 - skipped);
  {
    const MutexLock lock(state.mutex);
    state.last_fold = id;
    for (const format::Usage& usage : fold.usage) {
      if (usage.capacity != 0) state.capacities[usage.device] = usage.capacity;
    }
  }

  const BlockRange reportable = Reportable({FoldRecorder::Get().FirstBlockOfFolds()});
  const bool needs_graph = NeedsGraph(reportable);
  const SnapshotKind kind = SnapshotPolicy::Get().Decide(
      {.occasion = Occasion::kMarkedFold,
       .time = start,
       .fold_length = std::chrono::microseconds(fold.end_time - fold.begin_time),
       .is_essential = is_at_exit,
       .usage = fold.usage,
       .needs_graph = needs_graph});
  if (kind == SnapshotKind::kFull) {
    ListFolds(snapshot, 0);
    TakeSnapshot({.start = start, .snapshot = std::move(snapshot), .reportable = reportable});
    const MutexLock lock(state.mutex);
    state.encoder = {};  // That snapshot cannot be a basis: only the copy has listed its blocks.
  } else {
    WriteDelta(state, snapshot, reportable, needs_graph);
  }
  if (!is_at_exit) WarnAfterMarkedFold(id);
}

void TakeLateGraph(Occasion occasion, uint32_t fold) {
  MarkedState& state = PerProcess<MarkedState>();
  {
    const MutexLock lock(state.mutex);
    if (fold == 0) fold = state.last_fold;
    if (fold >= state.lacks_graph.size() || !state.lacks_graph[fold]) return;
    state.lacks_graph[fold] = false;
  }
  const timing::Pause pause;
  SnapshotRequest request{.snapshot = BeginSnapshot(occasion, ReadDevices()),
                          .reportable = {FoldRecorder::Get().FirstBlockOfFolds()}};
  request.snapshot.info.name = occasion == Occasion::kExit ? "exit" : "analysis";
  request.file = format::LateGraphFile(request.snapshot.folds.at(fold - 1).snapshot);
  TakeSnapshot(std::move(request));
}

}  // namespace vramtrace::session
