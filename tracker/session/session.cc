#include "tracker/session/session.h"

#include <unistd.h>

#include <atomic>
#include <map>

#include "tracker/record/recorder.h"

namespace vramtrace::session {
namespace {

using record::Recorder;

struct State {
  Mutex mutex;
  std::map<uint32_t, pid_t> open_folds ABSL_GUARDED_BY(mutex);  // To the thread that began each.
  std::atomic<bool> has_ended = false;
};

std::string Take(uint32_t ending_fold, const std::string& name) {
  format::Snapshot snapshot = Recorder::Get().Export(ending_fold);
  if (ending_fold == 0) snapshot.info.name = name;
  if (probes.live_pools != nullptr) snapshot.pools = probes.live_pools();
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
