#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "tests/host/host.h"

namespace host {

SCENARIO(nothing) {}

SCENARIO(fork_while_threads_allocate) {
  const Crowd allocating(2, [](unsigned round) { Churn(round % 4096); });
  const Crowd searching(1, [](unsigned /*round*/) { Snapshot(); });
  int failures = 0;
  for (unsigned i = 0; i < 40; ++i) {
    failures += StatusOfChild([i] {
      Churn(i);
      if (i % 10 == 0) Snapshot();
    });
  }
  std::printf("%d failures\n", failures);
}

// The child ends as its only thread does.
SCENARIO(fork_on_a_thread_that_then_returns) {
  pid_t child = 0;
  std::thread([&] {
    child = fork();
    Churn();
  }).join();
  int status = -1;
  waitpid(child, &status, 0);
  std::printf("status %d\n", status);
}

SCENARIO(a_snapshot_is_no_fork_and_has_no_child) {
  static std::atomic<int> events = 0;
  const auto count = [] { ++events; };
  pthread_atfork(count, count, count);
  std::signal(SIGCHLD, [](int /*signal*/) { ++events; });
  static void* held;
  InFold([] { KeepIn(&held); });
  const pid_t child = wait(nullptr);
  std::printf("wait gave %d, error %d\n", child, errno);
  InFold([] {});
  Snapshot();
  std::printf("%d events\n", events.load());
}

SCENARIO(vfork_and_spawn) {
  const Crowd crowd(1, [](unsigned round) { round % 2 == 0 ? Snapshot() : Churn(round); });
  char name[] = "/proc/self/exe";  // A program of the system's would run on the system's glibc.
  char option[] = "--fail";
  char* const arguments[] = {name, option, nullptr};
  for (int i = 0; i < 10; ++i) {
    pid_t child = 0;
    if (i % 2 == 0) {
      posix_spawnp(&child, name, nullptr, nullptr, arguments, environ);
      // NOLINTNEXTLINE(bugprone-assignment-in-if-condition,bugprone-unsafe-functions)
    } else if ((child = vfork()) == 0) {
      execvp(name, arguments);
      _exit(127);
    }
    int status = -1;
    const bool is_ours = wait(&status) == child;
    std::printf("own child %d, status %d\n", is_ours, status);
    if (WIFSIGNALED(status)) std::abort();
  }
}

SCENARIO(exec_while_threads_allocate) {
  const Crowd crowd(2, [](unsigned round) { Churn(round % 256); });
  Snapshot();
  execl("/proc/self/exe", "host", "nothing", nullptr);
  std::abort();
}

SCENARIO(close_every_descriptor_and_change_directory) {
  Churn();
  const int output = fcntl(STDOUT_FILENO, F_DUPFD, 200);
  close_range(0, 199, 0);
  close_range(201, ~0U, 0);
  // These take the numbers of the standard streams, and of any file that the tracker had open.
  for (int i = 0; i < 8; ++i) open("results", O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  const std::filesystem::path results = std::filesystem::absolute("results");
  if (chdir("/") != 0) std::abort();
  for (int i = 0; i < 50'000; ++i) Churn();
  Snapshot();
  Analyze();
  const int next = dup(output);
  dup2(output, STDOUT_FILENO);
  std::printf("%ju bytes of results, next descriptor %d\n", file_size(results), next);
}

// Long enough for --timing to make its file, which would fail if it used the program's numbers.
SCENARIO(no_descriptor_is_free_for_a_while) {
  Churn();
  const int lowest = dup(STDOUT_FILENO);
  close(lowest);
  rlimit before{};
  getrlimit(RLIMIT_NOFILE, &before);
  const rlimit full{static_cast<rlim_t>(lowest), before.rlim_max};
  setrlimit(RLIMIT_NOFILE, &full);
  usleep(500'000);
  setrlimit(RLIMIT_NOFILE, &before);
}

SCENARIO(standard_streams_stay_closed) {
  const int output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 200);
  close_range(0, 2, 0);
  Snapshot();
  Analyze();
  const int next = dup(output);
  dup2(output, STDOUT_FILENO);
  std::printf("next descriptor %d\n", next);
}

}  // namespace host
