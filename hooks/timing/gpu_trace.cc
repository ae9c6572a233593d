#include "hooks/timing/gpu_trace.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "hooks/cuda/private_pools.h"
#include "hooks/loader/prefix_hook.h"
#include "hooks/timing/cupti.h"
#include "hooks/timing/trainer.h"
#include "tracker/shim/runtime/cancellation.h"
#include "tracker/shim/runtime/guard.h"
#include "tracker/shim/runtime/mutex.h"
#include "tracker/shim/runtime/settings.h"
#include "tracker/shim/timing/signs.h"
#include "tracker/shim/timing/trace_scheduler.h"

namespace vramtrace::timing::gpu {
namespace {

// The start of a fold is always traced, since it may differ from the steps before it.
constexpr Time kTracedAtEachFold = 100 * kMillisecond;
constexpr Time kDrainingInterval = 30 * kMillisecond;
constexpr Time kTimeToBeginCapture = 20 * kMillisecond;
// Past these, CUPTI's records are too late to wait for.
constexpr Time kLongestLag = 30 * kSecond;
constexpr size_t kMostBuffersOut = 256;

// Each of these tools takes CUPTI, or the driver's side of it, before the program starts.
constexpr std::pair<const char*, const char*> kTools[] = {
    {"NSYS_PROFILING_SESSION_ID", "Nsight Systems"},
    {"NV_COMPUTE_PROFILER_PERFWORKS_DIR", "Nsight Compute"},
    {"NV_SANITIZER_INJECTION_PORT_BASE", "compute-sanitizer"},
    {"CUDA_INJECTION64_PATH", "the tool in CUDA_INJECTION64_PATH"}};

// A child cannot use what its parent has started.
constinit std::atomic<bool> is_tried = false;
constinit std::atomic<bool> is_late = false;

struct State {
  Mutex mutex;  // Held across calls to CUPTI.
  bool is_running ABSL_GUARDED_BY(mutex) = false;
  bool is_over ABSL_GUARDED_BY(mutex) = false;
  std::string why_over ABSL_GUARDED_BY(mutex);
  bool is_lagging ABSL_GUARDED_BY(mutex) = false;
  TraceScheduler scheduler ABSL_GUARDED_BY(mutex);
  Time next_flush ABSL_GUARDED_BY(mutex) = 0;
  Time no_flush_until ABSL_GUARDED_BY(mutex) = 0;
  Updates updates ABSL_GUARDED_BY(mutex);
};

std::string ToolInTheWay() {
  for (const auto& [variable, tool] : kTools) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != '\0' && std::string_view(value) != "none")
      return std::string(tool) + " has CUPTI";
  }
  return "";
}

void NoteUntraced(State& state, const std::string& why) ABSL_EXCLUSIVE_LOCKS_REQUIRED(state.mutex) {
  if (!why.empty()) state.updates.notes.push_back("The GPU's work was not timed: " + why + ".");
}

void Follow(State& state, const std::vector<Event>& events)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(state.mutex) {
  for (const Event& event : events) {
    if (event.kind == Event::kTracingOff || event.kind == Event::kTracingOn)
      cupti::Switch(event.kind == Event::kTracingOn);
    state.updates.events.push_back(event);
  }
}

// CUPTI is not known to leave a capture alone as it flushes.
void Flush(State& state) ABSL_EXCLUSIVE_LOCKS_REQUIRED(state.mutex) {
  const Time now = Now();
  state.next_flush = now + kDrainingInterval;
  if (now >= state.no_flush_until && !cuda::IsAnyCaptureActive() && cupti::BuffersOut() != 0)
    cupti::Flush(false);
}

Time Collect(State& state) ABSL_EXCLUSIVE_LOCKS_REQUIRED(state.mutex) {
  const cupti::Delivery delivery = cupti::TakeDelivery();
  state.updates.works.insert(state.updates.works.end(), delivery.works.begin(),
                             delivery.works.end());
  return delivery.complete_until;
}

void StopLocked(State& state, const std::string& why) ABSL_EXCLUSIVE_LOCKS_REQUIRED(state.mutex) {
  if (std::exchange(state.is_over, true)) return;
  state.why_over = why;
  if (!std::exchange(state.is_running, false)) return;
  if (!state.scheduler.is_tracing_off()) cupti::Switch(false);
  Flush(state);
  Time known_until = Collect(state);
  // Whoever comes next must not be handed our buffers. What is unfinished in them is of no use.
  if (cupti::BuffersOut() != 0) cupti::Flush(true);
  for (const Work& work : cupti::TakeDelivery().works) {
    if (work.kind == Work::kLost) continue;
    state.updates.works.push_back(work);
    known_until = std::max(known_until, std::min(work.end, Now()));
  }
  state.scheduler.TraceUntil(kNever);
  for (const Event& resumed : state.scheduler.AtTick(Now(), true))
    state.updates.events.push_back(resumed);
  state.updates.events.push_back({known_until, Event::kGpuUnknown});
  if (!why.empty())
    state.updates.notes.push_back("The GPU's work was timed only until " + why + ".");
}

}  // namespace

void Start() {
  if (is_tried.exchange(true)) return;
  State& state = PerProcess<State>();
  std::string why_not = ToolInTheWay();
  if (why_not.empty()) why_not = cupti::Load();
  if (why_not.empty() && is_late) why_not = cupti::ProbeForOwner();
  const MutexLock lock(state.mutex);
  if (state.is_over) return NoteUntraced(state, state.why_over);
  if (why_not.empty()) why_not = cupti::Start();
  if (!why_not.empty()) return NoteUntraced(state, why_not);
  state.is_running = true;
  const bool traces_all = GetSettings().timing == TimingMode::kEveryStep;
  state.scheduler.TraceUntil(traces_all ? kNever : Now() + kTracedAtEachFold);
  state.updates.events.push_back({Now(), Event::kGpuKnown});
  // The handlers that were registered last run first, so CUPTI and the runtime are still there.
  std::atexit([] { Guarded([] { Note(Sign::kExit); }); });
}

void NoteLateAttach() { is_late = true; }

void AtStep(bool is_tracing_costly) {
  State& state = PerProcess<State>();
  const MutexLock lock(state.mutex);
  if (state.is_running)
    Follow(state, state.scheduler.AtStep(Now(), is_tracing_costly, cupti::BuffersOut() == 0));
}

void AtFold() {
  State& state = PerProcess<State>();
  const MutexLock lock(state.mutex);
  state.scheduler.TraceUntil(Now() + kTracedAtEachFold);
  if (!state.is_running || !state.scheduler.is_tracing_off()) return;
  Flush(state);
  Follow(state, state.scheduler.AtTick(Now(), cupti::BuffersOut() == 0));
}

// CUPTI rewrites a graph for what is traced, so from the first one on that stays the same.
void BeforeGraph() {
  State& state = PerProcess<State>();
  const MutexLock lock(state.mutex);
  state.scheduler.TraceUntil(kNever);
  state.no_flush_until = Now() + kTimeToBeginCapture;
  if (state.is_running) Follow(state, state.scheduler.AtTick(Now(), true));
}

void AtTick() {
  State& state = PerProcess<State>();
  const MutexLock lock(state.mutex);
  if (!state.is_running || !state.scheduler.is_tracing_off()) return;
  if (Now() >= state.next_flush) Flush(state);
  Follow(state, state.scheduler.AtTick(Now(), cupti::BuffersOut() == 0));
}

void Stop(const std::string& why) {
  const NoCancellation scope;
  State& state = PerProcess<State>();
  const MutexLock lock(state.mutex);
  StopLocked(state, why);
}

void GiveWay() { Stop("another profiler, such as torch.profiler, took CUPTI"); }

Updates TakeUpdates() {
  State& state = PerProcess<State>();
  const MutexLock lock(state.mutex);
  if (state.is_running && cupti::BuffersOut() > kMostBuffersOut && !cuda::IsAnyCaptureActive())
    StopLocked(state, "CUPTI stopped handing its records back");
  if (state.is_running) Flush(state);
  const Time known_until = state.is_running ? Collect(state) : Now();
  // A kernel that never ends must not hold everything else back.
  const Time now = Now();
  const bool is_lagging = now - known_until > kLongestLag;
  if (state.is_running && is_lagging != std::exchange(state.is_lagging, is_lagging))
    state.updates.events.push_back(
        {known_until, is_lagging ? Event::kGpuUnknown : Event::kGpuKnown});
  state.updates.complete_until = std::max(known_until, now - kLongestLag);
  return std::exchange(state.updates, {});
}

// A profiler calls one of these before any that would take or change our records. Subscribing is
// not among them: some versions of LibTorch do so as they load.
#define VRAMTRACE_GIVE_WAY_AT(Name, prefix)                                              \
  VRAMTRACE_PREFIX_HOOK_IF(IsOn, Name, prefix, const loader::Arguments& /*arguments*/) { \
    Guarded(GiveWay);                                                                    \
  }
VRAMTRACE_GIVE_WAY_AT(Register, "cuptiActivityRegister")
VRAMTRACE_GIVE_WAY_AT(Enable, "cuptiActivityEnable")
VRAMTRACE_GIVE_WAY_AT(SetAttribute, "cuptiActivitySetAttribute")
VRAMTRACE_GIVE_WAY_AT(Finalize, "cuptiFinalize")

}  // namespace vramtrace::timing::gpu
