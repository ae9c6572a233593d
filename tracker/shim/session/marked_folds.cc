#include "tracker/shim/session/marked_folds.h"

#include <algorithm>
#include <bit>
#include <iterator>
#include <map>
#include <optional>

#include "tracker/shim/recorder/fold_recorder.h"
#include "tracker/shim/recorder/snapshot_recorder.h"
#include "tracker/shim/runtime/allowance.h"
#include "tracker/shim/session/abridger.h"
#include "tracker/shim/session/outlook.h"
#include "tracker/shim/session/pacer.h"
#include "tracker/shim/session/take.h"
#include "tracker/shim/timing/signs.h"

namespace vramtrace::session {
namespace {

using recorder::BlockTable;
using recorder::FoldRecorder;
using recorder::Recorder;
using recorder::SnapshotRecorder;
using Clock = Allowance::Clock;
using Due = Pacer::Due;

// Asking NVML and /proc how much room there is can take milliseconds.
constexpr auto kFreeLookingTime = std::chrono::milliseconds(200);
constexpr int kRunTimePerLookingTime = 100;
constexpr uint32_t kForecastsPerDoubling = 16;

// No graph is taken under this lock, since that waits for the GIL.
struct MarkedState {
  Mutex mutex;
  Pacer pacer ABSL_GUARDED_BY(mutex){GraphEvery()};
  Abridger abridger ABSL_GUARDED_BY(mutex);
  std::optional<Clock::time_point> last_end ABSL_GUARDED_BY(mutex);
  uint32_t last_fold ABSL_GUARDED_BY(mutex) = 0;
  std::vector<bool> lacks_graph ABSL_GUARDED_BY(mutex);  // By fold id.
  std::map<format::Device, uint64_t> capacities ABSL_GUARDED_BY(mutex);
  Allowance looking;
};

Pacer::Duration Between(Clock::time_point begin, Clock::time_point end) {
  return std::max(std::chrono::duration_cast<Pacer::Duration>(end - begin), Pacer::Duration());
}

// Where a look is not affordable, there are no cards, and each device holds as much as it last did.
Scenery Glance(MarkedState& state, bool is_at_exit) {
  if (is_at_exit || GraphEvery() == 1 ||
      state.looking.IsWithin(kFreeLookingTime, kRunTimePerLookingTime)) {
    const auto start = Clock::now();
    Scenery scenery = LookAround();
    state.looking.ChargeSince(start);
    return scenery;
  }
  Scenery scenery{.pools = LivePools()};
  const MutexLock lock(state.mutex);
  for (const auto& [device, capacity] : state.capacities) {
    scenery.surroundings.free[device] =
        capacity - std::min(capacity, Recorder::Get().Query(&BlockTable::FootprintOn, device));
  }
  return scenery;
}

// Makes the snapshot list every fold but the first `skipped`, at least.
void ListFolds(format::Snapshot& snapshot, size_t skipped) {
  const uint32_t missing = snapshot.folds.front().id - 1;
  if (missing <= skipped) return;
  std::vector<format::Fold> folds = FoldRecorder::Get().Folds();
  snapshot.folds.insert(snapshot.folds.begin(), std::make_move_iterator(folds.begin()),
                        std::make_move_iterator(folds.begin() + missing));
}

// The forecast reads all the folds, so it is made ever more rarely.
void Forecast(uint32_t fold) {
  if (fold % std::max(std::bit_floor(fold) / kForecastsPerDoubling, 1U) == 0)
    WarnOfOutlook(FoldRecorder::Get().Folds());
}

}  // namespace

void TakeEndOfFold(uint32_t id, bool is_at_exit) {
  const timing::Pause pause(true);
  const auto start = Clock::now();
  MarkedState& state = PerProcess<MarkedState>();
  const size_t settled = [&] {
    const MutexLock lock(state.mutex);
    return std::min<size_t>(state.abridger.settled_folds(), id - 1);
  }();
  format::Snapshot snapshot = BeginSnapshot(id, Glance(state, is_at_exit), settled);
  const Due due = [&] {
    const format::Fold& fold = snapshot.folds.at(id - 1 - settled);
    const MutexLock lock(state.mutex);
    for (const format::Usage& usage : fold.usage) {
      if (usage.capacity != 0) state.capacities[usage.device] = usage.capacity;
    }
    state.last_fold = id;
    const Pacer::Duration work = state.last_end ? Between(*state.last_end, start)
                                                : Pacer::Duration(fold.end_time - fold.begin_time);
    state.last_end = start;
    const Due by_pace = state.pacer.EndFold(work, fold.usage);
    return is_at_exit ? Due::kWhole : by_pace;
  }();

  const Interest interest = Widened({FoldRecorder::Get().FirstBlockOfFolds()});
  const bool needs_graph = NeedsHolders(interest);
  if (due == Due::kWhole || (due == Due::kGraph && needs_graph)) {
    ListFolds(snapshot, 0);
    Take({.snapshot = std::move(snapshot), .interest = interest});
    const Pacer::Duration search = needs_graph ? RecentSearchTime() : Pacer::Duration();
    const MutexLock lock(state.mutex);
    state.abridger = {};  // Only the copy has listed that snapshot's blocks.
    state.pacer.AddGraph(Between(start, Clock::now()) + search);
  } else {
    SnapshotRecorder::Get().AddBlocks(snapshot, interest.first);
    const MutexLock lock(state.mutex);
    if (needs_graph) {
      snapshot.info.python_gap = snapshot.info.native_gap = format::kSpacedOut;
      state.lacks_graph.resize(std::max<size_t>(state.lacks_graph.size(), id + 1));
      state.lacks_graph[id] = true;
    }
    // Another thread may have changed the basis meanwhile.
    ListFolds(snapshot, state.abridger.settled_folds());
    const std::optional<format::Basis> basis = state.abridger.Abridge(snapshot);
    SnapshotRecorder::Get().Write(snapshot, SnapshotRecorder::Get().ChoosePath(snapshot),
                                  basis ? &*basis : nullptr);
    FoldRecorder::Get().LogEndOfFold(snapshot);
  }
  if (!is_at_exit) Forecast(id);
  const MutexLock lock(state.mutex);
  state.last_end = Clock::now();
}

void TakeLateGraph(const std::string& name, uint32_t fold) {
  MarkedState& state = PerProcess<MarkedState>();
  {
    const MutexLock lock(state.mutex);
    if (fold == 0) fold = state.last_fold;
    if (fold >= state.lacks_graph.size() || !state.lacks_graph[fold]) return;
    state.lacks_graph[fold] = false;
  }
  const timing::Pause pause;
  format::Snapshot snapshot = BeginSnapshot(0, LookAround());
  snapshot.info.name = name;
  std::string file = format::LateGraphFile(snapshot.folds.at(fold - 1).snapshot);
  Take({std::move(snapshot), std::move(file), {FoldRecorder::Get().FirstBlockOfFolds()}});
}

}  // namespace vramtrace::session
