// The thread that samples the trainer and writes the slices, and what each sign does to it.
#include <unistd.h>

#include <algorithm>
#include <random>
#include <utility>

#include "hooks/cuda/private_pools.h"
#include "hooks/python/api.h"
#include "hooks/timing/gpu_trace.h"
#include "hooks/timing/machine.h"
#include "hooks/timing/native_marks.h"
#include "hooks/timing/python_sample.h"
#include "hooks/timing/timing.h"
#include "hooks/timing/trainer.h"
#include "tracker/shim/recorder/recorder.h"
#include "tracker/shim/runtime/cancellation.h"
#include "tracker/shim/runtime/file_thread.h"
#include "tracker/shim/runtime/own_thread.h"
#include "tracker/shim/runtime/safe_read.h"
#include "tracker/shim/timing/signs.h"

namespace vramtrace::timing {
namespace {

using format::Doing;

// A fold that may be short is sampled more often.
constexpr Time kShortestInterval = kMillisecond;
constexpr Time kLongestInterval = 4 * kMillisecond;
constexpr Time kFoldTimePerInterval = 1000;
constexpr Time kIntervalPerCost = 30;

constexpr Time kWritingInterval = 100 * kMillisecond;
constexpr Time kMachineInterval = 250 * kMillisecond;
constexpr Time kShortestFoldToSettle = 20 * kMillisecond;
constexpr Time kLongestWaitForStack = 10 * kSecond;
constexpr Time kShortestSuspension = kSecond / 2;
// A gap's length is known only once the work after it is.
constexpr Time kLookAhead = kMillisecond;

// The child of a fork or vfork sees its parent's, and need not allocate to find that out.
constinit std::atomic<pid_t> sampled_process = 0;

// What the program's threads touch. Nothing slow happens under this lock.
struct Desk {
  enum Phase { kNew, kChanging, kRunning, kLeaving, kAway, kEnded };
  std::atomic<Phase> phase = kNew;
  pthread_t thread = 0;
  std::atomic<pid_t> thread_id = 0;
  std::atomic<bool> has_gpu = false;
  std::atomic<bool> is_tracing_costly = false;
  std::atomic<Time> fold_start = 0;
  std::atomic<Time> last_settled = 0;
  Mutex mutex;
  std::vector<Event> events ABSL_GUARDED_BY(mutex);

  bool Move(Phase from, Phase to) { return phase.compare_exchange_strong(from, to); }
  void Post(Event::Kind kind) {
    const MutexLock lock(mutex);
    if (phase != kEnded) events.push_back({Now(), kind});
  }
};

Time TimeBy(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

class Sampler {
 public:
  // Returns how long to sleep, or nothing if the process is not to be timed.
  std::optional<Time> Tick() {
    const MutexLock lock(mutex_);
    if (is_closed_) return std::nullopt;
    const Time start = TimeBy(CLOCK_THREAD_CPUTIME_ID);
    const Trainer trainer = CurrentTrainer();
    if (!TakeSample(trainer, start)) {
      journal_.Remove();
      is_closed_ = true;
      return std::nullopt;
    }
    cost_ += (TimeBy(CLOCK_THREAD_CPUTIME_ID) - start - cost_) / 16;
    gpu::AtTick();
    if (last_.time >= next_reading_) {
      machine_.Read(trainer.id, last_.time);
      next_reading_ = last_.time + kMachineInterval;
    }
    if (last_.time >= next_writing_) Write(false);
    const Time age = last_.time - PerProcess<Desk>().fold_start;
    const Time interval =
        std::max(std::clamp(age / kFoldTimePerInterval, kShortestInterval, kLongestInterval),
                 cost_ * kIntervalPerCost);
    // At random, so as not to keep step with the loop.
    return std::uniform_int_distribution<Time>(interval / 2, interval * 3 / 2)(random_);
  }

  void Settle(bool is_last) {
    const MutexLock lock(mutex_);
    if (is_closed_) return;
    Write(true);
    if (is_last) journal_.Close();
    is_closed_ = is_last;
  }

 private:
  struct Reading {
    Time time = 0;
    pid_t trainer = 0;
    Time process_cpu = 0;
    Time thread_cpu = 0;
    Time own_cpu = 0;
  };

  bool TakeSample(const Trainer& trainer, Time own_cpu) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const Doing own = shown.own;
    Sample sample{.time = Now(), .doing = own != Doing::kComputing ? own : shown.backward.load()};
    const bool has_python = python::py.layout.minor != 0;
    if (has_python && !python_.Read(trainer.python_state, journal_, sample)) return false;
    const Reading now{sample.time, trainer.id, TimeBy(CLOCK_PROCESS_CPUTIME_ID),
                      TimeBy(trainer.clock), own_cpu};
    const Reading last = std::exchange(last_, now);
    sample.weight = now.time - (last.trainer != 0 ? last.time : start_);
    if (last.trainer != 0) {
      const Time sampling = std::max<Time>(now.own_cpu - last.own_cpu, 0);
      cpu_ += now.process_cpu - last.process_cpu - sampling;
      sample.process_cpu = std::max<Time>(cpu_, 0);
      cpu_ -= sample.process_cpu;
      // Not even this thread ran, so the process was stopped, as by Ctrl-Z or a debugger.
      if (sample.weight > kShortestSuspension && sample.process_cpu < sample.weight / 10) {
        merger_.Add(Event{last.time + 1, Event::kPause});
        merger_.Add(Event{now.time, Event::kResume});
      }
    }
    if (last.trainer == now.trainer)
      sample.thread_cpu = std::max<Time>(now.thread_cpu - last.thread_cpu, 0);
    sample.load = machine_.load();
    sample.delay = machine_.delay();
    if (has_python) {
      merger_.Add(sample);
      return true;
    }
    if (sample.doing == Doing::kTuning) sample.doing = Doing::kSynchronizing;
    native_.Add(sample);
    native_.Place(journal_, sample.time - kLongestWaitForStack, merger_);
    return true;
  }

  void Write(bool is_at_pause) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    Desk& desk = PerProcess<Desk>();
    if (is_at_pause) native_.Place(journal_, kNever, merger_);
    const gpu::News news = gpu::TakeNews();
    merger_.Add(news.works);
    for (const Event& event : news.events) merger_.Add(event);
    {
      const MutexLock lock(desk.mutex);
      for (const Event& event : std::exchange(desk.events, {})) merger_.Add(event);
    }
    if (!journal_.is_open()) {
      if (const std::string folder = recorder::Recorder::Get().Folder(); !folder.empty())
        journal_.Open(folder);
    }
    for (const std::string& note : news.notes) journal_.AddNote(note);
    const Time until =
        std::min(news.complete_until - (is_at_pause ? 0 : kLookAhead), native_.complete_until());
    for (format::Slice& slice : merger_.Advance(until)) {
      slice.cores = machine_.cores();
      slice.sees_waits = shown.sees_waits;
      journal_.Add(std::move(slice));
    }
    desk.is_tracing_costly = merger_.is_tracing_costly();
    next_writing_ = Now() + kWritingInterval;
  }

  Mutex mutex_;
  const Time start_ = Now();
  bool is_closed_ ABSL_GUARDED_BY(mutex_) = false;
  Merger merger_ ABSL_GUARDED_BY(mutex_){start_};
  Journal journal_ ABSL_GUARDED_BY(mutex_);
  PythonSampler python_ ABSL_GUARDED_BY(mutex_);
  NativePlaces native_ ABSL_GUARDED_BY(mutex_);
  Machine machine_ ABSL_GUARDED_BY(mutex_);
  Reading last_ ABSL_GUARDED_BY(mutex_);
  Time cpu_ ABSL_GUARDED_BY(mutex_) = 0;  // The clocks are read at slightly different times.
  Time cost_ ABSL_GUARDED_BY(mutex_) = 0;
  Time next_reading_ ABSL_GUARDED_BY(mutex_) = 0;
  Time next_writing_ ABSL_GUARDED_BY(mutex_) = start_ + kWritingInterval;
  std::minstd_rand random_ ABSL_GUARDED_BY(mutex_);  // NOLINT(cert-msc51-cpp)
};

void* Body(void* /*argument*/) {
  NameOwnThread();
  KeepReadingFile();
  const FileThread file_thread;
  Desk& desk = PerProcess<Desk>();
  desk.thread_id = gettid();
  while (desk.phase <= Desk::kRunning) {
    std::optional<Time> sleep;
    Guarded([&] { sleep = PerProcess<Sampler>().Tick(); });
    if (!sleep) {
      desk.phase = Desk::kEnded;
      WithoutThrowing([] { gpu::Stop(""); });
      break;
    }
    usleep(*sleep / kMicrosecond);
  }
  return nullptr;
}

void StartThread(Desk& desk) {
  sampled_process = getpid();
  const std::optional<pthread_t> thread = StartOwnThread(Body, nullptr);
  desk.thread = thread.value_or(0);
  desk.Move(Desk::kChanging, thread ? Desk::kRunning : Desk::kEnded);
  if (!thread) recorder::Recorder::Get().AddNote("--timing could not start its thread.");
}

void Start() {
  Desk& desk = PerProcess<Desk>();
  if (desk.Move(Desk::kNew, Desk::kChanging)) {
    BecomeTrainer(false);
    PerProcess<Sampler>();
    StartThread(desk);
  } else if (desk.Move(Desk::kAway, Desk::kChanging)) {
    StartThread(desk);
  }
}

void StepAside(Desk& desk) {
  if (sampled_process != getpid() || !desk.Move(Desk::kRunning, Desk::kLeaving)) return;
  pthread_join(desk.thread, nullptr);
  AwaitEndOfThread(desk.thread_id);
  desk.Move(Desk::kLeaving, Desk::kAway);
}

void StartGpu(Desk& desk) {
  if (desk.phase != Desk::kEnded && !desk.has_gpu.exchange(true)) gpu::Start();
}

// A shim that came late has seen no context being made.
void StartGpuIfUsed(Desk& desk) {
  if (desk.has_gpu || cuda::IsAnyCaptureActive()) return;
  const std::vector<format::Device> devices =
      recorder::Recorder::Get().Query(&recorder::BlockTable::Devices);
  if (std::any_of(devices.begin(), devices.end(), [](auto device) { return device >= 0; }))
    StartGpu(desk);
}

void Finish(Desk& desk) {
  desk.Post(Event::kPause);
  const Desk::Phase phase = desk.phase.exchange(Desk::kEnded);
  if (phase == Desk::kNew || phase == Desk::kEnded) return;
  gpu::Stop("");
  PerProcess<Sampler>().Settle(true);
}

// A process that leaves by _exit, or asks for its report, has the fold's slices on disk by then.
void AfterFold(Desk& desk) {
  gpu::AtFold();
  if (const Time now = Now(); now - desk.last_settled >= kShortestFoldToSettle) {
    desk.last_settled = now;
    PerProcess<Sampler>().Settle(false);
  }
  desk.fold_start = Now();
}

void OnSign(Sign sign) {
  const NoCancellation scope;  // CUPTI's calls may be cancellation points.
  if ((sign == Sign::kAlone || sign == Sign::kNotAlone) && sampled_process != getpid()) return;
  Desk& desk = PerProcess<Desk>();
  if (sign == Sign::kExit) return Finish(desk);
  if (sign == Sign::kAlone) return StepAside(desk);
  if (desk.phase == Desk::kEnded) return;
  Start();
  switch (sign) {
    case Sign::kFoldBegins:
      BecomeTrainer(true);
      StartGpuIfUsed(desk);
      gpu::AtFold();
      desk.fold_start = Now();
      return desk.Post(Event::kCut);
    case Sign::kStep:
      BecomeTrainer(true);
      StartGpuIfUsed(desk);
      gpu::AtStep(desk.is_tracing_costly);
      return desk.Post(Event::kStep);
    case Sign::kContext:
      return StartGpu(desk);
    case Sign::kGraph:
      return gpu::BeforeGraph();
    case Sign::kLate:
      return gpu::NoteLateness();
    case Sign::kPause:
      return desk.Post(Event::kPause);
    case Sign::kResumeAfterFold:
      AfterFold(desk);
      [[fallthrough]];
    case Sign::kResume:
      return desk.Post(Event::kResume);
    case Sign::kAlone:
    case Sign::kNotAlone:
    case Sign::kExit:
      return;
  }
}

}  // namespace

void Enable() {
  // Pause's destructor calls this too, so it must not throw.
  listener = [](Sign sign) { WithoutThrowing([&] { OnSign(sign); }); };
}

void StartSampling() {
  if (IsOn()) Start();
}

// Once the driver has started its own threads, Python warns anyway.
void PauseSamplingBeforeFork() {
  if (!IsOn() || python::py.layout.minor < 12 || gettid() != getpid() || !python::IsRunning() ||
      python::py.PyGILState_Check() == 0)
    return;
  Guarded([] {
    Desk& desk = PerProcess<Desk>();
    if (!desk.has_gpu) StepAside(desk);
  });
}

void ResumeSamplingInParent() {
  if (!IsOn() || python::py.layout.minor < 12 || PerProcess<Desk>().phase != Desk::kAway) return;
  python::py.Py_AddPendingCall(
      [](void* /*argument*/) {
        Guarded(Start);
        return 0;
      },
      nullptr);
}

}  // namespace vramtrace::timing
