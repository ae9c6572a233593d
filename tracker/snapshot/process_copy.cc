#include "tracker/snapshot/process_copy.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <optional>

#include "tracker/base/guard.h"
#include "tracker/base/own_thread.h"
#include "tracker/base/private_heap.h"
#include "tracker/base/safe_read.h"
#include "tracker/snapshot/copy_watchdog.h"
#include "tracker/snapshot/memory_map.h"

namespace vramtrace::snapshot {

using Status = ProcessCopy::Status;
using Clock = std::chrono::steady_clock;

// A mapping that the program and its copies all see.
struct ProcessCopy::Shared {
  std::atomic<uint32_t> status;
  std::atomic<bool> has_started;
  std::atomic<bool> is_cancelled;
  Clock::time_point begin;
  Clock::time_point end;
  size_t reply_size;
  char reply[kLargestReply];

  Status Get() const { return static_cast<Status>(status.load()); }
  void Set(Status next) {
    if (Get() >= Status::kFinished) return;
    end = Clock::now();
    status = static_cast<uint32_t>(next);
    WakeAll(status);
  }
};

namespace {

constexpr char kName[] = "vramtrace-copy";
constexpr size_t kStackBytes = 512 << 10;
constexpr std::chrono::milliseconds kPollInterval(20);
constexpr int kMostPollsForStart = 250;

// Set only in a copy.
constinit ProcessCopy::Shared* own = nullptr;
constinit std::optional<CopyWatchdog> watchdog;

[[noreturn]] void Leave(Status status) {
  own->Set(status);
  _exit(0);
}

void OnFault(int signal, siginfo_t* /*info*/, void* context) {
  if ((signal != SIGSEGV && signal != SIGBUS) || !EndFaultyRead(context)) Leave(Status::kFailed);
}

void OnTimer(int /*signal*/) {
  const int saved_errno = errno;
  const CopyWatchdog::Verdict verdict = watchdog->Look();
  if (verdict == CopyWatchdog::Verdict::kNoRoom) Leave(Status::kNoRoom);
  if (verdict == CopyWatchdog::Verdict::kOverdue || own->is_cancelled) Leave(Status::kFailed);
  const itimerval timer{.it_value = {.tv_usec = watchdog->interval().count()}};
  setitimer(ITIMER_REAL, &timer, nullptr);
  errno = saved_errno;
}

void Mask(int how, int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  pthread_sigmask(how, &set, nullptr);
}

// None of the program's handlers may run, and a crash must leave no core file. Other signals stay
// blocked.
void CatchFaults() {
  struct sigaction action {};
  action.sa_sigaction = OnFault;
  action.sa_flags = SA_SIGINFO;
  sigfillset(&action.sa_mask);
  sigaction(SIGSEGV, &action, nullptr);
  // For SIGABRT, glibc's sigaction takes a lock that another thread holds while it forks.
  constexpr size_t kKernelMaskBytes = 8;
  std::array<uintptr_t, 4> kernel_action = {};
  syscall(SYS_rt_sigaction, SIGSEGV, nullptr, &kernel_action, kKernelMaskBytes);
  for (const int signal : {SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE, SIGTRAP, SIGSYS}) {
    syscall(SYS_rt_sigaction, signal, &kernel_action, nullptr, kKernelMaskBytes);
    Mask(SIG_UNBLOCK, signal);
  }
  ReadDirectly();
}

void StartWatchdog(const HostMemory& memory, pid_t program) {
  watchdog.emplace(memory, program);
  struct sigaction action {};
  action.sa_handler = OnTimer;
  action.sa_flags = SA_RESTART;
  sigaction(SIGALRM, &action, nullptr);
  OnTimer(SIGALRM);
  Mask(SIG_UNBLOCK, SIGALRM);
}

// A mapping keeps its file open as a descriptor does, and with the driver's, the card's memory.
// Shared anonymous memory, in which the replies are, goes by the name of /dev/zero.
void UnmapDevicesAndSharedFiles() {
  ForEachMapping([](stack::Range range, std::string_view permissions, std::string_view name) {
    const bool is_device = name.starts_with("/dev/") && !name.starts_with("/dev/shm/");
    if ((is_device || permissions.ends_with('s')) && !name.starts_with("/dev/zero"))
      munmap(reinterpret_cast<void*>(range.begin), range.end - range.begin);
  });
}

void OfferToOomKiller() {
  constexpr std::string_view kFirst = "1000";
  const int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
  [[maybe_unused]] const ssize_t ignored = write(fd, kFirst.data(), kFirst.size());
  close(fd);
}

struct Launch {
  ProcessCopy::Shared& shared;
  const HostMemory& memory;
  const ProcessCopy::Work& work;
  pid_t program;
};

int Body(void* argument) noexcept {
  const Launch& launch = *static_cast<const Launch*>(argument);
  own = &launch.shared;
  try {
    RestartPrivateHeap();
    CatchFaults();
    if (close_range(0, ~0U, 0) != 0) Leave(Status::kFailed);
    StartWatchdog(launch.memory, launch.program);
    setsid();  // A launcher that stops or kills the program's group leaves it to finish.
    launch.work.start();
    own->has_started = true;
    own->Set(Status::kWorking);

    OfferToOomKiller();
    UnmapDevicesAndSharedFiles();
    prctl(PR_SET_NAME, kName);
    const std::string reply = launch.work.run();
    own->reply_size = reply.copy(own->reply, sizeof own->reply);
  } catch (const std::exception&) {
    Leave(Status::kFailed);
  }
  Leave(Status::kFinished);
}

void* Map(size_t bytes, int flags) {
  void* mapped =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return mapped != MAP_FAILED ? mapped : nullptr;
}

std::string SeccompFilters() {
  if (prctl(PR_GET_SECCOMP) <= 0) return "";
  const std::string status = ReadProcFile("/proc/thread-self/status");
  const size_t line = std::min(status.find("Seccomp"), status.size());
  return status.substr(line, status.find("\nSpec", line) - line);
}

constinit const std::string* filters_at_start = nullptr;

[[gnu::constructor(103)]] void NoteFilters() {
  Guarded([] { filters_at_start = new std::string(SeccompFilters()); });
}

// Before Linux 5.12, a page that a device has pinned is shared with the copy like any other. The
// program's next write then moves it away from the device.
bool CopiesPinnedPages() {
  utsname system{};
  uname(&system);
  return strverscmp(system.release, "5.12") >= 0;
}

// After unshare(CLONE_NEWPID), the next child is the new namespace's init, and ends it as it exits.
bool WouldChangePidNamespace() {
  struct stat now {};
  struct stat next {};
  return stat("/proc/thread-self/ns/pid", &now) == 0 &&
         (stat("/proc/thread-self/ns/pid_for_children", &next) == 0
              ? now.st_ino != next.st_ino
              : lstat("/proc/thread-self/ns/pid_for_children", &next) == 0);
}

// A copy cannot wait for another, which is not its child.
bool IsSiblingAlive(pid_t pid) {
  const std::string stat = ReadProcFile("/proc/" + std::to_string(pid) + "/stat");
  const size_t end = stat.rfind(") ");
  return end != std::string::npos && stat[end + 2] != 'Z';
}

}  // namespace

// A container's seccomp filter lets programs start. One that the program has added may kill it for
// a clone. Under strict overcommit, the copy's share could make the program's allocations fail.
bool ProcessCopy::IsSafe() {
  return CopiesPinnedPages() && filters_at_start != nullptr &&
         *filters_at_start == SeccompFilters() &&
         !ReadProcFile("/proc/sys/vm/overcommit_memory").starts_with('2') &&
         !WouldChangePidNamespace();
}

std::unique_ptr<ProcessCopy> ProcessCopy::Start(const HostMemory& memory, const Work& work) {
  auto* shared = static_cast<Shared*>(Map(sizeof(Shared), MAP_SHARED));
  if (shared == nullptr) return nullptr;
  std::unique_ptr<ProcessCopy> copy(new ProcessCopy(*shared));
  // The caller's stack may be small, and the copy searches it as it is.
  auto* stack = static_cast<char*>(Map(kStackBytes, MAP_PRIVATE | MAP_STACK));
  if (stack == nullptr) return nullptr;
  Launch launch{*shared, memory, work, getpid()};
  shared->begin = Clock::now();
  sigset_t all;
  sigset_t original;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &original);
  // A debugger would take it for a thread.
  copy->pid_ = clone(Body, stack + kStackBytes, CLONE_UNTRACED, &launch);
  pthread_sigmask(SIG_SETMASK, &original, nullptr);
  munmap(stack, kStackBytes);
  if (copy->pid_ < 0) return nullptr;
  for (int polls = 0; polls < kMostPollsForStart && copy->Poll() == Status::kStarting; ++polls)
    WaitWhile(shared->status, static_cast<uint32_t>(Status::kStarting), kPollInterval);
  if (shared->has_started) return copy;
  if (!copy->Reap(false)) kill(copy->pid_, SIGKILL);
  copy->Reap(true);
  return nullptr;
}

ProcessCopy::~ProcessCopy() { munmap(&shared_, sizeof shared_); }

Status ProcessCopy::Poll() {
  if (shared_.Get() < Status::kFinished && (own != nullptr ? !IsSiblingAlive(pid_) : Reap(false)))
    shared_.Set(Status::kFailed);
  return shared_.Get();
}

Status ProcessCopy::Await() {
  while (Poll() < Status::kFinished) {
    if (watchdog) watchdog->NoteWaiting();
    WaitWhile(shared_.status, static_cast<uint32_t>(Status::kWorking), kPollInterval);
  }
  return shared_.Get();
}

std::string_view ProcessCopy::reply() const { return {shared_.reply, shared_.reply_size}; }

std::chrono::microseconds ProcessCopy::Time() const {
  const Clock::time_point end = shared_.Get() >= Status::kFinished ? shared_.end : Clock::now();
  return std::chrono::duration_cast<std::chrono::microseconds>(end - shared_.begin);
}

void ProcessCopy::Cancel() {
  shared_.is_cancelled = true;
  if (Poll() < Status::kFinished) kill(pid_, SIGALRM);
  Await();
}

// It fails with ECHILD if another thread has reaped the copy first.
bool ProcessCopy::Reap(bool may_wait) {
  const int options = static_cast<int>(__WCLONE | (may_wait ? 0 : WNOHANG));
  if (!is_reaped_ && TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, options)) != 0) is_reaped_ = true;
  return is_reaped_;
}

void ProcessCopy::Undisturbed(const std::function<void()>& write) {
  Mask(SIG_BLOCK, SIGALRM);
  write();
  Mask(SIG_UNBLOCK, SIGALRM);
}

}  // namespace vramtrace::snapshot
