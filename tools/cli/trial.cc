#include "tools/cli/trial.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstring>
#include <deque>
#include <fstream>
#include <thread>

#include "absl/strings/str_cat.h"
#include "tools/cli/interrupt.h"
#include "tracker/analysis/pipeline/trials.h"
#include "tracker/common/base/descriptor.h"
#include "tracker/common/format/trial.h"
#include "tracker/read/run/files.h"
#include "tracker/read/run/salvage.h"
#include "tracker/report/text/printable.h"

namespace vramtrace::cli {
namespace {

constexpr std::chrono::milliseconds kTrialPoll(10);
constexpr std::chrono::seconds kTimeToStop(10);  // A large process takes a while to die.
constexpr size_t kMostOutputLines = 15;

// What the child tells its parent if it cannot become the command.
struct StartFailure {
  bool is_of_guard = false;
  int error = 0;
};

// Returns only if it fails. It waits for a byte from its parent, which traces it meanwhile.
StartFailure ExecTrial(char* const* arguments, const char* output, int parent, bool is_traced) {
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  char go = 0;
  if (read(parent, &go, 1) != 1 ||
      dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) < 0 ||
      dup2(open(output, O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR), STDOUT_FILENO) < 0 ||
      dup2(STDOUT_FILENO, STDERR_FILENO) < 0)
    return {false, errno};
  if (is_traced && !FileGuard::FilterOwnCalls()) return {true, errno};
  execvp(arguments[0], arguments);
  return {false, errno};
}

absl::Status StatusOf(const StartFailure& failure, const std::string& program) {
  if (failure.is_of_guard) {
    return absl::PermissionDeniedError(absl::StrCat(
        "the command cannot be traced (", std::strerror(failure.error),
        "), so a file that it overwrites might not be put back; save your checkpoints elsewhere, "
        "and give --no-trace"));
  }
  return absl::NotFoundError(
      absl::StrCat("cannot run ", program, ": ",
                   failure.error == ENOENT ? "command not found" : std::strerror(failure.error)));
}

// In a process group of its own, so that its workers can be ended with it.
absl::StatusOr<pid_t> StartTrial(std::vector<std::string>& command, const std::string& output,
                                 FileGuard& guard) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  std::array<int, 2> ends = {};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return StatusOf({false, errno}, command.front());
  Descriptor own(ends[0]);
  Descriptor childs(ends[1]);
  const pid_t child = fork();
  if (child < 0) return StatusOf({false, errno}, command.front());
  if (child == 0) {
    own.Close();
    const StartFailure failure =
        ExecTrial(arguments.data(), output.c_str(), childs.get(), guard.is_on());
    _exit(static_cast<int>(send(childs.get(), &failure, sizeof failure, MSG_NOSIGNAL)));
  }
  childs.Close();
  setpgid(child, child);
  StartFailure failure;
  if (guard.is_on() && !guard.Trace(child)) {
    failure = {true, errno};
  } else if (send(own.get(), "", 1, MSG_NOSIGNAL) != 1 ||
             recv(own.get(), &failure, sizeof failure, MSG_WAITALL) != sizeof failure) {
    return child;  // Its exec has closed the socket.
  }
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  return StatusOf(failure, command.front());
}

// Lets each paused process go on, unless one has shown enough.
bool HasShownEnough(run::Loader& loader, const std::filesystem::path& run) {
  for (const std::filesystem::path& process : run::EntriesIfAny(run)) {
    if (!run::Exists(process / format::kPausedFile)) continue;
    const absl::StatusOr<analysis::Coverage> coverage = analysis::ReadCoverage(loader, process);
    // What is wrong with the log is said when the trial is read.
    if (!coverage.ok() || coverage->IsEnough()) return true;
    unlink((process / format::kPausedFile).c_str());
  }
  return false;
}

// Its pid alone would not do, since another process may have that by now.
bool RecordsInto(uint32_t pid, const std::filesystem::path& run) {
  std::ifstream environment(absl::StrCat("/proc/", pid, "/environ"));
  for (std::string variable; std::getline(environment, variable, '\0');) {
    if (variable == "VRAMTRACE_OUTPUT=" + run.string()) return true;
  }
  return false;
}

// A launcher may have its ranks started by a daemon. The next run needs their memory. Returns the
// child's wait status.
int EndProcesses(pid_t child, FileGuard& guard, const std::filesystem::path& run) {
  kill(-child, SIGKILL);
  const int status = guard.EndAll(child, std::chrono::steady_clock::now() + kTimeToStop);
  const auto deadline = std::chrono::steady_clock::now() + kTimeToStop;
  for (const std::filesystem::path& folder : run::EntriesIfAny(run)) {
    const absl::StatusOr<format::Process> process = run::IdentifyProcess(folder);
    while (process.ok() && RecordsInto(process->pid, run) &&
           std::chrono::steady_clock::now() < deadline) {
      kill(static_cast<pid_t>(process->pid), SIGKILL);
      std::this_thread::sleep_for(kTrialPoll);
    }
  }
  return status;
}

std::string EndOfOutput(const std::string& path) {
  std::deque<std::string> lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    lines.push_back(report::Printable(line.substr(line.rfind('\r') + 1)));
    if (lines.size() > kMostOutputLines) lines.pop_front();
  }
  std::string text;
  for (const std::string& line : lines) absl::StrAppend(&text, "\n  | ", line);
  return text;
}

}  // namespace

absl::StatusOr<analysis::Trial> RunTrial(run::Loader& loader, std::vector<std::string> command,
                                         const std::filesystem::path& folder, FileGuard& guard) {
  const std::filesystem::path run = RunOfTrial(folder);
  setenv("VRAMTRACE_OUTPUT", run.c_str(), 1);
  const absl::StatusOr<pid_t> child = StartTrial(command, folder / "output", guard);
  if (!child.ok()) return child.status();

  bool is_enough = false;
  // It is left unreaped until its group is ended, so that the group's id stays its own.
  absl::StatusOr<bool> has_ended = false;
  while (has_ended.ok() && !*has_ended && !IsInterrupted() && !is_enough) {
    has_ended = guard.Serve(*child, kTrialPoll);
    is_enough = has_ended.ok() && !*has_ended && HasShownEnough(loader, run);
  }
  const int status = EndProcesses(*child, guard, run);
  if (IsInterrupted()) return absl::CancelledError("interrupted");
  if (!has_ended.ok()) return has_ended.status();

  absl::StatusOr<analysis::Trial> trial = analysis::ReadTrial(loader, run);
  if (!trial.ok()) return trial;
  trial->was_stopped = is_enough;
  if (status != 0 && !trial->was_stopped && trial->fits) {
    return absl::AbortedError(
        absl::StrCat("the command ",
                     WIFSIGNALED(status) ? absl::StrCat("died (", strsignal(WTERMSIG(status)), ")")
                                         : absl::StrCat("exited with ", WEXITSTATUS(status)),
                     " without running out of memory; if it takes only some numbers, give --min, "
                     "--max or --multiple-of",
                     EndOfOutput(folder / "output")));
  }
  if (trial->fits && trial->peak == 0)
    return absl::AbortedError("the command allocated no tensor and no CUDA memory" +
                              EndOfOutput(folder / "output"));
  return trial;
}

}  // namespace vramtrace::cli
