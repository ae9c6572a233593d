#include "tracker/shim/session/session.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <set>

#include "tracker/shim/recorder/fold_recorder.h"
#include "tracker/shim/recorder/recorder.h"
#include "tracker/shim/recorder/snapshot_recorder.h"
#include "tracker/shim/runtime/own_thread.h"
#include "tracker/shim/session/found_folds.h"
#include "tracker/shim/session/listener.h"
#include "tracker/shim/session/marked_folds.h"
#include "tracker/shim/session/room.h"
#include "tracker/shim/session/take.h"
#include "tracker/shim/timing/signs.h"

namespace vramtrace::session {
namespace {

using recorder::BlockTable;
using recorder::FoldRecorder;
using recorder::Recorder;
using recorder::SnapshotRecorder;

struct State {
  Mutex mutex;
  std::map<uint32_t, pid_t> open_folds ABSL_GUARDED_BY(mutex);  // To the thread that began each.
  std::atomic<bool> has_ended = false;
};

recorder::Surroundings SurroundingsOf(const std::vector<format::Pool>& pools) {
  const std::vector<format::Device> used = Recorder::Get().Query(&BlockTable::Devices);
  std::set<format::Device> devices(used.begin(), used.end());
  if (probes.devices_with_context != nullptr) {
    for (const format::Device device : probes.devices_with_context()) devices.insert(device);
  }
  recorder::Surroundings around;
  for (const format::Device device : devices) {
    if (device >= 0 && probes.read_card != nullptr) {
      if (const auto card = probes.read_card(device)) around.cards.push_back(*card);
    }
    const Room room = RoomOn(device, around.cards);
    if (room.free < 0) continue;
    around.free[device] = room.free;
    // What the driver's pools keep for reuse is neither free nor in a block.
    for (const format::Pool& pool : pools) {
      if (pool.device == device && room.limit == format::OomLimit::kDevice)
        around.free[device] += std::max<int64_t>(pool.reserved - pool.used, 0);
    }
  }
  return around;
}

}  // namespace

std::vector<format::Pool> LivePools() {
  return probes.live_pools != nullptr ? probes.live_pools() : std::vector<format::Pool>();
}

Scenery LookAround() {
  std::vector<format::Pool> pools = LivePools();
  return {SurroundingsOf(pools), std::move(pools)};
}

format::Snapshot BeginSnapshot(uint32_t ending_fold, const Scenery& scenery, size_t skipped_folds) {
  format::Snapshot snapshot =
      SnapshotRecorder::Get().Begin(ending_fold, scenery.surroundings, skipped_folds);
  snapshot.info.thread = IsOwnThread(gettid()) ? getpid() : gettid();
  snapshot.info.steps = found::StepsSoFar();
  snapshot.pools = scenery.pools;
  return snapshot;
}

uint32_t BeginFold(const std::string& name) {
  stack::CurrentModules();  // Lets the hooks attach to whatever has been loaded.
  found::GiveWay();
  CollectSnapshots();
  timing::Note(timing::Sign::kFoldBegins);
  State& state = PerProcess<State>();
  const pid_t thread = gettid();
  const MutexLock lock(state.mutex);
  for (const auto& [fold, owner] : state.open_folds) {
    if (owner == thread) return 0;
  }
  const uint32_t fold = FoldRecorder::Get().BeginFold(name);
  state.open_folds[fold] = thread;
  return fold;
}

void EndFold(uint32_t fold) {
  State& state = PerProcess<State>();
  {
    const MutexLock lock(state.mutex);
    if (state.open_folds.erase(fold) == 0) return;
  }
  TakeEndOfFold(fold, state.has_ended);
}

std::string TakeSnapshot(const std::string& name) {
  const timing::Pause pause;
  format::Snapshot snapshot = BeginSnapshot(0, LookAround());
  WidenInterest(snapshot.info.end_block);
  snapshot.info.name = name;
  // Whoever asks for a snapshot means all that is live, whatever folds were found.
  if (!snapshot.folds.empty() && !snapshot.folds.front().boundary.empty()) snapshot.folds.clear();
  return Take({std::move(snapshot)})->Await();
}

std::string TakePostMortem(const format::Oom& oom) {
  const timing::Pause pause;
  format::Snapshot snapshot = BeginSnapshot(0, {{oom.cards, {}, {oom}}, LivePools()});
  snapshot.info.name = "out of memory";
  return Take({std::move(snapshot)})->path();
}

std::string EndMinorFold(uint32_t fold, bool with_holders) {
  State& state = PerProcess<State>();
  {
    const MutexLock lock(state.mutex);
    if (state.open_folds.erase(fold) == 0) return "";
  }
  const timing::Pause pause(true);
  return Take({.snapshot = BeginSnapshot(fold, LookAround()), .wants_holders = with_holders})
      ->Await();
}

void EndOfProgram() {
  timing::Note(timing::Sign::kExit);
  StopListening();
  if (!wants_last_snapshot) return;
  State& state = PerProcess<State>();
  if (state.has_ended.exchange(true) || Recorder::Get().Folder().empty() || found::EndAtExit())
    return;
  const std::vector<format::Fold> folds = FoldRecorder::Get().Folds();
  if (folds.empty()) TakeEndOfFold(FoldRecorder::Get().BeginWholeRunFold(), true);
  for (const format::Fold& fold : folds) EndFold(fold.id);
  TakeLateGraph("exit");
}

void FinishSnapshots() {
  AwaitSnapshots();
  found::SettleFolds();
}

void EndRecording() {
  EndOfProgram();
  FinishSnapshots();
  Recorder::Get().Close();
}

}  // namespace vramtrace::session
