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

namespace fs = std::filesystem;
using format::Loss;

constexpr int kNoArgument = -1;

// A system call, and which of its arguments are which.
struct FileCall {
  uint32_t number;
  bool is_at;    // Each path follows the descriptor of its folder.
  int old_path;  // What it may lose,
  Loss loss;
  int new_path;             // and what it may make.
  int flags = kNoArgument;  // Those of open().
};
// clang-format off
constexpr std::array kFileCalls = {
    FileCall{SYS_open,      false, 0,           Loss::kContents, 0, 1},
    FileCall{SYS_openat,    true,  1,           Loss::kContents, 1, 2},
    FileCall{SYS_creat,     false, 0,           Loss::kContents, 0},
    FileCall{SYS_truncate,  false, 0,           Loss::kContents, kNoArgument},
    FileCall{SYS_unlink,    false, 0,           Loss::kName,     kNoArgument},
    FileCall{SYS_unlinkat,  true,  1,           Loss::kName,     kNoArgument},
    FileCall{SYS_rmdir,     false, 0,           Loss::kName,     kNoArgument},
    FileCall{SYS_rename,    false, 0,           Loss::kPlace,    1},
    FileCall{SYS_renameat,  true,  1,           Loss::kPlace,    3},
    FileCall{SYS_renameat2, true,  1,           Loss::kPlace,    3},
    FileCall{SYS_mkdir,     false, kNoArgument, Loss::kName,     0},
    FileCall{SYS_mkdirat,   true,  kNoArgument, Loss::kName,     1},
    FileCall{SYS_link,      false, kNoArgument, Loss::kName,     1},
    FileCall{SYS_linkat,    true,  kNoArgument, Loss::kName,     3},
    FileCall{SYS_symlink,   false, kNoArgument, Loss::kName,     1},
    FileCall{SYS_symlinkat, true,  kNoArgument, Loss::kName,     2},
};
// clang-format on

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
      *next++ = BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, O_TRUNC | O_CREAT, 1, 0);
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

absl::Status FileGuard::NoteCall(pid_t thread) {
  const attach::SystemCall stopped = attach::SystemCallOf(thread).value_or(attach::SystemCall());
  const auto* const call = std::ranges::find(kFileCalls, stopped.number, &FileCall::number);
  if (call == kFileCalls.end()) return absl::OkStatus();
  const auto place_of = [&](int path) {
    if (path == kNoArgument) return fs::path();
    const int folder = call->is_at ? static_cast<int>(stopped.arguments[path - 1]) : AT_FDCWD;
    return format::PlaceOf(std::to_string(thread), folder, PathIn(thread, stopped.arguments[path]),
                           call->loss);
  };
  const bool loses = call->flags == kNoArgument || (stopped.arguments[call->flags] & O_TRUNC) != 0;
  const bool renames = call->loss == Loss::kPlace;
  const fs::path from = loses ? place_of(call->old_path) : fs::path();
  const fs::path to = place_of(call->new_path);
  std::optional<std::string> problem = format::KeepOldFile(run_, from, call->loss);
  if (!problem && renames) problem = format::KeepOldFile(run_, to, Loss::kName);
  if (problem) return absl::AbortedError(*problem);

  std::error_code error;
  if (!to.empty() && fs::symlink_status(to, error).type() == fs::file_type::not_found)
    made_.push_back(
        {to, renames ? from : fs::path(), fs::exists(run_ / format::kTrainingFile, error)});
  return absl::OkStatus();
}

absl::Status FileGuard::Resume(pid_t thread, int status) {
  threads_.insert(thread);
  const int event = status >> 16;
  const uintptr_t signal = WSTOPSIG(status);
  if (event == PTRACE_EVENT_SECCOMP) {
    if (absl::Status kept = NoteCall(thread); !kept.ok()) return kept;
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
