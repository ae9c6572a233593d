// Programs list their children, to wait for them or to kill them, so a copy is made an orphan: a
// short-lived child clones it. Where that would not do, it is a child. No clone has an exit signal,
// so the program gets no SIGCHLD, and its wait() does not see them.
#include "tracker/shim/heap/process_copy.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <string>

#include "tracker/shim/runtime/proc_files.h"
#include "tracker/shim/runtime/settings.h"

namespace vramtrace::heap {
namespace {

using namespace std::chrono_literals;
using Clock = SharedWithCopy::Clock;

constexpr size_t kStackBytes = 512 << 10;
constexpr size_t kIntermediateStackBytes = 16 << 10;
constexpr auto kPollInterval = 20ms;
constexpr int kMostPollsForStart = 250;
constexpr auto kLongestZombie = 1s;

// A container's first process may reap no orphan, and each zombie would keep a pid for good.
constinit std::atomic<bool> are_orphans_reaped = true;

bool MayOrphan() {
  int adopts_orphans = 0;
  prctl(PR_GET_CHILD_SUBREAPER, &adopts_orphans);
  return are_orphans_reaped && adopts_orphans == 0 && getpid() != 1;
}

struct Launch {
  SharedWithCopy& shared;
  const HostMemory& memory;
  const CopyWork& work;
  pid_t program;
  char* stack;
  pid_t copy = -1;
};

// A debugger would take each clone for a thread. But under `fit`, only a traced process can rename
// a file.
int TracingFlag() { return GetSettings().trial_steps != 0 ? 0 : CLONE_UNTRACED; }

int CloneCopy(void* argument) {
  const auto body = [](void* argument) -> int {
    const Launch& launch = *static_cast<const Launch*>(argument);
    RunCopy(launch.shared, launch.memory, launch.work, launch.program);
  };
  Launch& launch = *static_cast<Launch*>(argument);
  launch.copy = clone(body, launch.stack + kStackBytes, TracingFlag(), argument);
  return 0;
}

void CloneOrphan(Launch& launch) {
  const pid_t intermediate = clone(CloneCopy, launch.stack + kStackBytes + kIntermediateStackBytes,
                                   CLONE_VM | CLONE_VFORK | CLONE_FILES | TracingFlag(), &launch);
  if (intermediate > 0) waitpid(intermediate, nullptr, static_cast<int>(__WCLONE));
}

void* Map(size_t bytes, int flags) {
  void* mapped =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return mapped != MAP_FAILED ? mapped : nullptr;
}

}  // namespace

std::unique_ptr<ProcessCopy> ProcessCopy::Start(const HostMemory& memory, const CopyWork& work) {
  auto* shared = static_cast<SharedWithCopy*>(Map(sizeof(SharedWithCopy), MAP_SHARED));
  if (shared == nullptr) return nullptr;
  std::unique_ptr<ProcessCopy> copy(new ProcessCopy(*shared));
  // The caller's stack may be small, and the copy searches it as it is.
  constexpr size_t kBothStacks = kStackBytes + kIntermediateStackBytes;
  auto* stack = static_cast<char*>(Map(kBothStacks, MAP_PRIVATE | MAP_STACK));
  if (stack == nullptr) return nullptr;
  Launch launch{*shared, memory, work, getpid(), stack};
  shared->begin = Clock::now();
  copy->is_child_ = !MayOrphan();
  sigset_t all;
  sigset_t original;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &original);
  copy->is_child_ ? static_cast<void>(CloneCopy(&launch)) : CloneOrphan(launch);
  pthread_sigmask(SIG_SETMASK, &original, nullptr);
  munmap(stack, kBothStacks);
  copy->pid_ = launch.copy;
  if (copy->pid_ < 0) return nullptr;

  for (int polls = 0; polls < kMostPollsForStart && copy->Poll() == CopyStatus::kStarting; ++polls)
    WaitWhile(shared->status, static_cast<uint32_t>(CopyStatus::kStarting), kPollInterval);
  if (shared->has_started) return copy;
  if (!shared->IsDead()) kill(copy->pid_, SIGKILL);
  copy->Reap(true);
  return nullptr;
}

ProcessCopy::~ProcessCopy() { munmap(&shared_, sizeof shared_); }

CopyStatus ProcessCopy::Poll() {
  if (shared_.IsDead()) shared_.Set(CopyStatus::kFailed);
  return shared_.Get();
}

CopyStatus ProcessCopy::Await() {
  while (Poll() < CopyStatus::kFinished) {
    NoteWaiting();
    WaitWhile(shared_.status, static_cast<uint32_t>(CopyStatus::kWorking), kPollInterval);
  }
  return shared_.Get();
}

std::string_view ProcessCopy::reply() const { return {shared_.reply, shared_.reply_size}; }

std::chrono::microseconds ProcessCopy::Time() const {
  const Clock::time_point end = shared_.Get() >= CopyStatus::kFinished ? shared_.end : Clock::now();
  return std::chrono::duration_cast<std::chrono::microseconds>(end - shared_.begin.load());
}

void ProcessCopy::Cancel() {
  shared_.is_cancelled = true;
  if (Poll() < CopyStatus::kFinished) kill(pid_, SIGALRM);
  Await();
}

bool ProcessCopy::Reap(bool may_wait) {
  const int options = static_cast<int>(__WCLONE | (may_wait ? 0 : WNOHANG));
  if (is_child_) return TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, options)) != 0;
  if (kill(pid_, 0) != 0) return true;
  if (Clock::now() - shared_.end < kLongestZombie) return false;
  if (ProcessState(pid_) == 'Z') are_orphans_reaped = false;
  return true;
}

}  // namespace vramtrace::heap
