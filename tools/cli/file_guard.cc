#include "tools/cli/file_guard.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <cstring>

#include "tools/attach/x86_64.h"
#include "tracker/common/format/trial.h"

namespace vramtrace::cli {
namespace {

using format::Loss;

constexpr int kNoArgument = -1;

// A system call, and the place of its arguments.
struct FileCall {
  uint32_t number;
  int path;
  bool is_at;               // Each path follows the descriptor of its folder.
  Loss loss;                // With kPlace, the new name comes next.
  int flags = kNoArgument;  // If it has any, it counts only with O_TRUNC.
};
constexpr std::array kFileCalls = {
    FileCall{SYS_open, 0, false, Loss::kContents, 1},
    FileCall{SYS_openat, 1, true, Loss::kContents, 2},
    FileCall{SYS_creat, 0, false, Loss::kContents},
    FileCall{SYS_truncate, 0, false, Loss::kContents},
    FileCall{SYS_unlink, 0, false, Loss::kName},
    FileCall{SYS_unlinkat, 1, true, Loss::kName},
    FileCall{SYS_rename, 0, false, Loss::kPlace},
    FileCall{SYS_renameat, 1, true, Loss::kPlace},
    FileCall{SYS_renameat2, 1, true, Loss::kPlace},
};

// A seccomp program that stops at those calls.
constexpr auto MakeFilter() {
  constexpr size_t kMostPerCall = 5;
  std::array<sock_filter, 5 + kMostPerCall * kFileCalls.size()> filter = {};
  const sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  const auto load = [](size_t offset) {
    return sock_filter BPF_STMT(BPF_LD | BPF_W | BPF_ABS, static_cast<uint32_t>(offset));
  };
  filter.fill(allow);
  auto next = filter.begin();
  *next++ = load(offsetof(seccomp_data, arch));
  *next++ = BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, attach::kAuditArchitecture, 1, 0);
  *next++ = allow;
  *next++ = load(offsetof(seccomp_data, nr));
  for (const FileCall& call : kFileCalls) {
    const bool has_flags = call.flags != kNoArgument;
    const uint8_t length = has_flags ? 4 : 1;
    *next++ = BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call.number, 0, length);
    if (has_flags) {
      *next++ = load(offsetof(seccomp_data, args) + call.flags * sizeof(uint64_t));
      *next++ = BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, O_TRUNC, 1, 0);
      *next++ = allow;
    }
    *next++ = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE);
  }
  return filter;
}

// Empty if it cannot be read, in which case the call itself will fail.
std::string PathIn(pid_t thread, uintptr_t address) {
  std::string path;
  for (uintptr_t at = address & ~uintptr_t{7}; path.size() < PATH_MAX; at += 8) {
    errno = 0;
    const int64_t word = ptrace(PTRACE_PEEKDATA, thread, at, nullptr);
    if (errno != 0) break;
    path.append(std::string_view(reinterpret_cast<const char*>(&word), 8)
                    .substr(at < address ? address - at : 0));
    if (const size_t end = path.find('\0'); end != path.npos) return path.substr(0, end);
  }
  return "";
}

void WaitForChildren(std::chrono::nanoseconds most) {
  sigset_t children;
  sigemptyset(&children);
  sigaddset(&children, SIGCHLD);
  const timespec time = {.tv_nsec = std::max<int64_t>(most.count(), 0)};
  sigtimedwait(&children, nullptr, &time);
}

}  // namespace

bool FileGuard::Trace(pid_t child) {
  // With EXITKILL, a run that has lost its guard cannot go on.
  constexpr uintptr_t kOptions = PTRACE_O_TRACESECCOMP | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK |
                                 PTRACE_O_TRACEVFORK | PTRACE_O_EXITKILL;
  if (ptrace(PTRACE_SEIZE, child, nullptr, kOptions) != 0) return false;
  threads_.insert(child);
  return true;
}

bool FileGuard::FilterOwnCalls() {
  auto filter = MakeFilter();
  const sock_fprog program = {filter.size(), filter.data()};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

absl::Status FileGuard::KeepFilesOfCall(pid_t thread) const {
  const attach::SystemCall made = attach::SystemCallOf(thread).value_or(attach::SystemCall());
  const auto* const call = std::ranges::find(kFileCalls, made.number, &FileCall::number);
  if (call == kFileCalls.end()) return absl::OkStatus();
  const auto keep = [&](int path, Loss loss) {
    const int folder = call->is_at ? static_cast<int>(made.arguments[path - 1]) : AT_FDCWD;
    return format::KeepOldFile(run_, std::to_string(thread), folder,
                               PathIn(thread, made.arguments[path]), loss);
  };
  std::optional<std::string> problem = keep(call->path, call->loss);
  if (!problem && call->loss == Loss::kPlace)
    problem = keep(call->path + (call->is_at ? 2 : 1), Loss::kName);
  return problem ? absl::AbortedError(*problem) : absl::OkStatus();
}

absl::Status FileGuard::Resume(pid_t thread, int status) {
  threads_.insert(thread);
  const int event = status >> 16;
  const uintptr_t signal = WSTOPSIG(status);
  if (event == PTRACE_EVENT_SECCOMP) {
    if (absl::Status kept = KeepFilesOfCall(thread); !kept.ok()) return kept;
  }
  const bool is_stopped_by_signal = event == PTRACE_EVENT_STOP && signal != SIGTRAP;
  ptrace(is_stopped_by_signal ? PTRACE_LISTEN : PTRACE_CONT, thread, nullptr,
         event == 0 ? signal : 0);
  return absl::OkStatus();
}

absl::StatusOr<bool> FileGuard::Serve(pid_t child, std::chrono::milliseconds time) {
  const auto end = std::chrono::steady_clock::now() + time;
  for (auto now = end - time; now < end; now = std::chrono::steady_clock::now()) {
    siginfo_t news{};
    if (waitid(P_ALL, 0, &news, WEXITED | WNOHANG | WNOWAIT | __WALL) != 0) return true;
    if (news.si_pid == child && news.si_code != CLD_TRAPPED && news.si_code != CLD_STOPPED)
      return true;
    int status = 0;
    if (news.si_pid == 0 || waitpid(news.si_pid, &status, WNOHANG | __WALL) <= 0) {
      WaitForChildren(end - now);
    } else if (!WIFSTOPPED(status)) {
      threads_.erase(news.si_pid);
    } else if (absl::Status resumed = Resume(news.si_pid, status); !resumed.ok()) {
      return resumed;
    }
  }
  return false;
}

int FileGuard::EndAll(pid_t child, std::chrono::steady_clock::time_point deadline) {
  // An id that is no tracee's any more, as after an exec, may be a stranger's by now.
  for (const pid_t thread : threads_) {
    if (ptrace(PTRACE_INTERRUPT, thread, nullptr, nullptr) == 0) kill(thread, SIGKILL);
  }
  int of_child = SIGKILL;
  for (int status = 0; std::chrono::steady_clock::now() < deadline;) {
    const pid_t thread = waitpid(-1, &status, WNOHANG | __WALL);
    if (thread < 0) break;
    if (thread == 0) {
      WaitForChildren(std::chrono::milliseconds(10));
    } else if (WIFSTOPPED(status)) {
      kill(thread, SIGKILL);  // It was born meanwhile.
    } else if (thread == child) {
      of_child = status;
    }
  }
  return of_child;
}

}  // namespace vramtrace::cli
