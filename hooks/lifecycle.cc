// All that the shim does as it is loaded, around a fork, and at exit, in order. It has no other
// constructor, fork handler or destructor.
//
// Other libraries' constructors may call a hook before Start() has run. So every global is
// constinit, each callback that is set here may be null, and the settings are read on first use.
//
// `import vramtrace` loads the shim into a running program. Start() runs then too, and the package
// goes on to call late::Attach(). Under `vramtrace attach`, HookProgram() waits for each visit.
#include <pthread.h>
#include <unistd.h>

#include "hooks/cuda/cards.h"
#include "hooks/cuda/graph_memory.h"
#include "hooks/cuda/private_pools.h"
#include "hooks/cuda/stream_pools.h"
#include "hooks/late/late.h"
#include "hooks/late/requests.h"
#include "hooks/late/visit.h"
#include "hooks/loader/attach.h"
#include "hooks/malloc/malloc_hooks.h"
#include "hooks/nvtx/injection.h"
#include "hooks/pools/pools.h"
#include "hooks/process/resolve.h"
#include "hooks/python/attach.h"
#include "hooks/python/edited_sources.h"
#include "hooks/python/script.h"
#include "hooks/timing/timing.h"
#include "tracker/common/base/old_glibc.h"
#include "tracker/shim/heap/copy_safety.h"
#include "tracker/shim/heap/heap_pause.h"
#include "tracker/shim/recorder/process_folder.h"
#include "tracker/shim/recorder/recorder.h"
#include "tracker/shim/runtime/guard.h"
#include "tracker/shim/runtime/loader_lock.h"
#include "tracker/shim/runtime/own_thread.h"
#include "tracker/shim/runtime/private_heap.h"
#include "tracker/shim/runtime/safe_read.h"
#include "tracker/shim/runtime/settings.h"
#include "tracker/shim/session/fold_detection.h"
#include "tracker/shim/session/listener.h"
#include "tracker/shim/session/session.h"
#include "tracker/shim/session/trial.h"
#include "tracker/shim/stack/capture.h"
#include "tracker/shim/timing/signs.h"

namespace vramtrace {
namespace {

// A main thread that calls pthread_exit expects the process to end with its last thread, so the
// shim's threads must end too. This key's destructor tells when.
constinit std::optional<pthread_key_t> main_thread_key;

void StopOwnThreads(void* /*value*/) {
  session::StopIfListening();
  Guarded([] { timing::Note(timing::Sign::kExit); });
}

void WatchThisThreadAsMain() {
  if (main_thread_key) pthread_setspecific(*main_thread_key, &main_thread_key);
}

void WatchMainThread() {
  if (pthread_key_t key = 0; pthread_key_create(&key, StopOwnThreads) == 0) main_thread_key = key;
  if (gettid() == getpid()) WatchThisThreadAsMain();
}

void BeforeFork() {
  timing::PauseSamplingBeforeFork();
  session::PauseListeningBeforeFork();
  HoldLoaderBeforeFork();  // Last, since those two threads may need the loader in order to end.
}

void AfterForkInParent() {
  ReleaseLoaderInParent();
  session::ResumeListeningInParent();
  timing::ResumeSamplingInParent();
}

// The other threads are gone, with whatever they held. No step here allocates or takes a lock.
void AfterForkInChild() {
  RestartPrivateHeap();
  ReleaseLoaderInChild();
  stack::UnlockModules();
  heap::HeapPause::Resume();
  ForgetPerProcessObjects();
  stack::origin = 0;  // It is an id in the parent's table of stacks.
  CloseReadingFile();
  timing::ForgetTrainerInChild();
  python::ForgetScriptsInChild();
  late::EndVisitInChild();
  WatchThisThreadAsMain();
}

// Without this, a report would take the process for killed, or not know of it.
void RecordWhyTrackingStopped(std::string_view reason) {
  try {
    if (recorder::Recorder::Get().Abandon(reason)) return;
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): there is no recorder.
  }
  recorder::MarkUnrecorded(GetSettings().output, reason);
}

void NoticeStop(std::string_view reason) {
  RecordWhyTrackingStopped(reason);
  session::EndIfTrial();
}

std::vector<format::Pool> LivePools() {
  std::vector<format::Pool> live;
  for (const auto list : {cuda::LivePrivatePools, cuda::LiveStreamPools, cuda::GraphMemoryPools,
                          late::AdoptedPools, pools::OpenPools}) {
    for (format::Pool& pool : list()) live.push_back(std::move(pool));
  }
  return live;
}

// Threads start only with the first block, so a process that allocates none has none of ours.
void OnFirstRecord() {
  session::NoteHostIfTrial();
  timing::StartSampling();
  if (!GetSettings().is_visit) session::Listen();  // A visit must catch up first.
}

void OnModulesChanged(const stack::ModuleList& modules) {
  heap::NoteCudaLibraries(modules);
  python::NoticeInterpreter(modules);
  loader::PatchModules(modules);
  python::NoticeModules(modules);
}

// What keeps the program whole even if tracking has stopped. None of it can fail.
void ProtectProgram() {
  NoteStderrAtStart();
  loader::ResolveRealDlsym();  // It takes no lock, so it must precede the program's threads.
  pthread_atfork(BeforeFork, AfterForkInParent, AfterForkInChild);
  WatchMainThread();
  process::ResolveNoReturnFunctions();
  process::ResolveSingleThreadFunctions();
}

// If a step of these two throws, tracking stops and the rest are skipped.
void ConnectParts() {
  // What the program could change: its environment, its directory and its seccomp filters.
  if (IsOnOwnThread()) UseSettingsOfVisit("");
  const Settings& settings = GetSettings();
  on_stop = NoticeStop;  // It needs the settings, and cannot afford to read them.
  heap::NoteSeccompFiltersAtStart();
  heap::NoteForeignAllocator();

  session::probes = {.live_pools = LivePools,
                     .devices_with_context = cuda::DevicesWithContext,
                     .read_card = cuda::ReadCard,
                     .context_bytes = cuda::ContextBytes,
                     .trim_pools = cuda::TrimStreamPools,
                     .before_request = late::PrepareForRequest};
  loader::before_dlclose = python::KeepInterpreterLoaded;
  python::Attach();  // It adds a probe of its own.
  if (!settings.is_visit) nvtx::AskToBeInjected();
  if (settings.timing != TimingMode::kOff) {
    timing::Enable();
    timing::WrapBlockingDriverCalls();
  }
}

void HookProgram() {
  session::found::Start();
  // The threads use all of the above. Another library's constructor may have allocated already.
  recorder::on_first_record = OnFirstRecord;
  if (recorder::has_recorded) OnFirstRecord();

  // Last, since which slots are patched depends on --timing and on whether there is a Python.
  OnModulesChanged(*stack::CurrentModules());
  stack::on_modules_changed = OnModulesChanged;
  loader::StartNoticingModules();
  python::SubstituteEditedSources();
}

// 101 is the earliest priority that is not reserved.
[[gnu::constructor(101)]] void Start() {
  ProtectProgram();
  Guarded(ConnectParts);
  IsOnOwnThread() ? late::AwaitVisits(HookProgram) : Guarded(HookProgram);
}

// This is too late to see what the program held, so two earlier moments take the last snapshot
// where they can: Python's atexit (python/attach.cc), and C's atexit for folds that were found in
// C++.
[[gnu::destructor]] void Finish() {
  Guarded([] {
    session::EndRecording();
    if (GetSettings().is_default_output && !recorder::Recorder::Get().Folder().empty())
      Warn("to read what was recorded, run: vramtrace report " + GetSettings().output);
  });
}

}  // namespace
}  // namespace vramtrace
