#include "hooks/timing/trainer.h"

#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <string_view>

#include "hooks/python/api.h"
#include "tracker/shim/recorder/recorder.h"

namespace vramtrace::timing {
namespace {

struct Chosen {
  Mutex mutex;
  Trainer trainer ABSL_GUARDED_BY(mutex);
};

Time SteadyTime() {
  return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}

struct Origin {
  Time time = [] {
    const auto recorded = static_cast<Time>(recorder::Recorder::Get().PositionNow().time);
    return SteadyTime() - recorded * kMicrosecond;
  }();
};

constinit bool is_on = false;
constinit bool traces_every_step = false;

[[gnu::constructor(103)]] void PrepareTrainer() {
  const char* value = std::getenv("VRAMTRACE_TIMING");
  const std::string_view mode = value != nullptr ? value : "";
  traces_every_step = mode == "full";
  is_on = mode == "1" || traces_every_step;
  if (!is_on && !mode.empty() && mode != "0")
    Warn("VRAMTRACE_TIMING is not 0, 1 or full; running without timing");
  if (!is_on) return;
  pthread_atfork(nullptr, nullptr, [] {
    shown.trainer = 0;
    shown.is_certain = false;
    shown.own = shown.backward = format::Doing::kComputing;
  });
}

}  // namespace

bool IsOn() { return is_on; }
bool TracesEveryStep() { return traces_every_step; }

Time Now() {
  const Time origin = PerProcess<Origin>().time;
  return SteadyTime() - origin;
}

void BecomeTrainer(bool for_certain) {
  if (shown.is_certain && !for_certain) return;
  shown.is_certain = for_certain;
  Trainer trainer{gettid()};
  pthread_getcpuclockid(pthread_self(), &trainer.clock);
  if (python::py.layout.minor != 0 && python::IsRunning())
    trainer.python_state = AddressOf(python::py.PyGILState_GetThisThreadState());
  Chosen& chosen = PerProcess<Chosen>();
  const MutexLock lock(chosen.mutex);
  chosen.trainer = trainer;
  if (shown.trainer.exchange(pthread_self()) != pthread_self())
    shown.own = format::Doing::kComputing;
}

Trainer CurrentTrainer() {
  Chosen& chosen = PerProcess<Chosen>();
  const MutexLock lock(chosen.mutex);
  return chosen.trainer;
}

}  // namespace vramtrace::timing
