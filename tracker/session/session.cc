#include "tracker/session/session.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <map>

#include "tracker/record/recorder.h"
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

std::string Take(uint32_t ending_fold, const std::string& name) {
  format::Snapshot snapshot = Recorder::Get().Export(ending_fold);
  snapshot.info.thread = gettid();
  if (ending_fold == 0) snapshot.info.name = name;
  if (probes.live_pools != nullptr) snapshot.pools = probes.live_pools();
  // Older blocks need a graph only if they may be garbage that keeps a segment, or if a snapshot
  // that was asked for may be compared with this one.
  State& state = PerProcess<State>();
  if (ending_fold == 0) state.has_extra_snapshots = true;
  const uint64_t first_block = state.has_extra_snapshots ? 0 : snapshot.folds.front().first_block;
  if (std::any_of(snapshot.blocks.begin(), snapshot.blocks.end(), [&](const format::Block& block) {
        const bool is_cached = block.kind == format::BlockKind::kTensor && block.device >= 0;
        return is_cached || (!block.is_segment && block.id >= first_block);
      })) {
    snapshot::CaptureHolders(snapshot);
  }
  return Recorder::Get().Save(snapshot);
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

void EndOfProgram() {
  State& state = PerProcess<State>();
  if (state.has_ended.exchange(true) || Recorder::Get().Folder().empty()) return;
  const std::vector<format::Fold> folds = Recorder::Get().Folds();
  if (folds.empty()) Take(Recorder::Get().BeginWholeRunFold(), "");
  for (const format::Fold& fold : folds) EndFold(fold.id);
}

}  // namespace vramtrace::session
