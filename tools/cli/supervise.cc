#include "tools/cli/supervise.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>

#include "absl/strings/str_cat.h"

namespace vramtrace::cli {
namespace {

constexpr std::array kForwarded = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM};

// A signal from a terminal or a job scheduler goes to the whole group, and the program must not get
// it twice: the second would interrupt its checkpoint. An idle process in the group tells whether
// it got the signal too. Make it with the signals blocked.
class Witness {
 public:
  Witness() {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return;
    pid_ = fork();
    if (pid_ == 0) {
      close(ends[0]);
      Serve(ends[1]);
    }
    close(ends[1]);
    socket_ = ends[0];
  }
  Witness(const Witness&) = delete;
  Witness& operator=(const Witness&) = delete;
  ~Witness() {
    close(socket_);
    if (pid_ > 0) waitpid(pid_, nullptr, 0);
  }

  bool Got(int signal) const {
    auto byte = static_cast<char>(signal);
    return send(socket_, &byte, 1, MSG_NOSIGNAL) == 1 && read(socket_, &byte, 1) == 1 && byte != 0;
  }

 private:
  [[noreturn]] static void Serve(int socket) {
    prctl(PR_SET_NAME, "signal-witness");  // So that `pkill vramtrace` passes it by.
    for (char byte = 0; read(socket, &byte, 1) == 1;) {
      sigset_t asked;
      sigemptyset(&asked);
      sigaddset(&asked, byte);
      const timespec patience = {.tv_nsec = 50'000'000};
      byte = sigtimedwait(&asked, nullptr, &patience) > 0 ? 1 : 0;
      if (write(socket, &byte, 1) != 1) break;
    }
    _exit(0);
  }

  pid_t pid_ = -1;
  int socket_ = -1;
};

int WaitFor(pid_t child, const sigset_t& awaited) {
  const Witness witness;
  int status = 0;
  // As a container's first process, this one also gets the orphans, and snapshots make some.
  for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) != child && ended >= 0;) {
    if (ended != 0) continue;
    siginfo_t info{};
    const int signal = sigwaitinfo(&awaited, &info);
    if (signal > 0 && signal != SIGCHLD && !witness.Got(signal) && info.si_pid != child)
      kill(child, signal);
  }
  return status;
}

}  // namespace

absl::StatusOr<int> RunToEnd(std::vector<std::string> command) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  sigset_t awaited;
  sigset_t original;
  sigemptyset(&awaited);
  sigaddset(&awaited, SIGCHLD);
  for (const int signal : kForwarded) sigaddset(&awaited, signal);
  sigprocmask(SIG_BLOCK, &awaited, &original);
  const sighandler_t on_child = std::signal(SIGCHLD, SIG_DFL);

  int exec_error[2];
  const pid_t child = pipe2(exec_error, O_CLOEXEC) == 0 ? fork() : -1;
  if (child < 0)
    return absl::InternalError(absl::StrCat("cannot start a process: ", std::strerror(errno)));
  if (child == 0) {
    std::signal(SIGCHLD, on_child);
    sigprocmask(SIG_SETMASK, &original, nullptr);
    execvp(arguments[0], arguments.data());
    _exit(write(exec_error[1], &errno, sizeof errno) > 0 ? 127 : 126);
  }
  close(exec_error[1]);
  int error = 0;
  const bool has_failed = read(exec_error[0], &error, sizeof error) > 0;
  close(exec_error[0]);

  const int status = WaitFor(child, awaited);
  for (const timespec now{}; sigtimedwait(&awaited, nullptr, &now) > 0;) continue;
  sigprocmask(SIG_SETMASK, &original, nullptr);
  if (has_failed)
    return absl::NotFoundError(
        absl::StrCat("cannot run ", command.front(), ": ",
                     error == ENOENT ? "command not found" : std::strerror(error)));
  return status;
}

}  // namespace vramtrace::cli
