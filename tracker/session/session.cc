#include "tracker/session/session.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <set>

#include "tracker/base/own_thread.h"
#include "tracker/record/recorder.h"
#include "tracker/session/listener.h"
#include "tracker/session/outlook.h"
#include "tracker/session/room.h"
#include "tracker/snapshot/capture.h"

namespace vramtrace::session {
namespace {

using record::Recorder;

struct State {
  Mutex mutex;
  std::map<uint32_t, pid_t> open_folds ABSL_GUARDED_BY(mutex);  // To the thread that began each.
  std::atomic<bool> has_extra_snapshots = false;
  std::atomic<bool> has_ended = false;
};

record::Surroundings LookAround(const std::vector<format::Pool>& pools) {
  const std::vector<format::Device> used = Recorder::Get().Devices();
  std::set<format::Device> devices(used.begin(), used.end());
  if (probes.devices_with_context != nullptr) {
    for (const format::Device device : probes.devices_with_context()) devices.insert(device);
  }
  record::Surroundings around;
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

std::string Take(uint32_t ending_fold, const std::string& name, const format::Oom* oom = nullptr) {
  std::vector<format::Pool> pools;
  if (probes.live_pools != nullptr) pools = probes.live_pools();
  format::Snapshot snapshot = Recorder::Get().Export(
      ending_fold,
      oom != nullptr ? record::Surroundings{oom->cards, {}, {*oom}} : LookAround(pools));
  snapshot.info.thread = IsOwnThread(gettid()) ? getpid() : gettid();
  if (ending_fold == 0) snapshot.info.name = name;
  snapshot.pools = std::move(pools);
  // Older blocks need a graph only if they may be garbage that keeps a segment, or if a snapshot
  // that was asked for may be compared with this one.
  State& state = PerProcess<State>();
  if (ending_fold == 0 && oom == nullptr) state.has_extra_snapshots = true;
  const uint64_t first_block =
      state.has_extra_snapshots || oom != nullptr ? 0 : snapshot.folds.front().first_block;
  if (std::any_of(snapshot.blocks.begin(), snapshot.blocks.end(), [&](const format::Block& block) {
        const bool is_cached = block.kind == format::BlockKind::kTensor && block.device >= 0;
        return is_cached || (!block.is_segment && block.id >= first_block);
      })) {
    snapshot::CaptureHolders(snapshot);
  }
  std::string path = Recorder::Get().Save(snapshot);
  if (ending_fold != 0 && !state.has_ended) WarnOfOutlook(snapshot.folds);
  return path;
}

}  // namespace

uint32_t BeginFold(const std::string& name) {
  stack::CurrentModules();  // Lets the hooks attach to whatever has been loaded.
  State& state = PerProcess<State>();
  const pid_t thread = gettid();
  const MutexLock lock(state.mutex);
  for (const auto& [fold, owner] : state.open_folds) {
    if (owner == thread) return 0;
  }
  const uint32_t fold = Recorder::Get().BeginFold(name);
  state.open_folds[fold] = thread;
  return fold;
}

void EndFold(uint32_t fold) {
  State& state = PerProcess<State>();
  {
    const MutexLock lock(state.mutex);
    if (state.open_folds.erase(fold) == 0) return;
  }
  Take(fold, "");
}

std::string TakeSnapshot(const std::string& name) { return Take(0, name); }

std::string TakePostMortem(const format::Oom& oom) { return Take(0, "out of memory", &oom); }

void EndOfProgram() {
  StopListening();
  State& state = PerProcess<State>();
  if (state.has_ended.exchange(true) || Recorder::Get().Folder().empty()) return;
  const std::vector<format::Fold> folds = Recorder::Get().Folds();
  if (folds.empty()) Take(Recorder::Get().BeginWholeRunFold(), "");
  for (const format::Fold& fold : folds) EndFold(fold.id);
}

}  // namespace vramtrace::session
