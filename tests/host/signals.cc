#include <dlfcn.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#include <x86intrin.h>

#include <array>
#include <atomic>
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <set>

#include "tests/host/host.h"

namespace host {
namespace {

// A handler may do anything where it has interrupted no call to libc. It is in the tracker's code
// that this must stay true, so in a tracked process only that is interrupted.
dl_find_object interruptible;
void (*action)() = nullptr;
std::atomic<int> actions = 0;
std::atomic<int> ticks_to_skip = 0;

void OnTick(int /*signal*/, siginfo_t* /*info*/, void* context) {
  auto* pc = reinterpret_cast<void*>(static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_RIP]);
  if (pc < interruptible.dlfo_map_start || pc >= interruptible.dlfo_map_end) return;
  if (ticks_to_skip-- > 0) return;
  action();
  ++actions;
}

void Handle(int signal, void (*in_handler)()) {
  void* tracker = dlsym(RTLD_DEFAULT, "vramtrace_snapshot");
  _dl_find_object(tracker != nullptr ? tracker : reinterpret_cast<void*>(OnTick), &interruptible);
  action = in_handler;
  struct sigaction handler = {};
  handler.sa_sigaction = OnTick;
  handler.sa_flags = SA_SIGINFO;
  sigaction(signal, &handler, nullptr);
}

// Repeats `work` on this thread until a handler has run `in_handler` that many times.
void Interrupt(void (*work)(), void (*in_handler)(), int times) {
  Handle(SIGALRM, in_handler);
  sigevent event = {};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = SIGALRM;
  event._sigev_un._tid = gettid();
  timer_t timer = nullptr;
  timer_create(CLOCK_MONOTONIC, &event, &timer);
  const itimerspec ticks = {{0, 500'000}, {0, 3'000'000}};
  timer_settime(timer, 0, &ticks, nullptr);
  while (actions < times) work();
  timer_delete(timer);
}

// Runs `work` one instruction at a time, and `in_handler` once, after that many of them. Returns
// false if there were fewer. A timer would take thousands of runs to hit a window of one or two.
bool InterruptAt(int step, void (*work)(), void (*in_handler)()) {
  constexpr unsigned kTrapFlag = 0x100;
  static void (*once)() = nullptr;
  once = in_handler;
  Handle(SIGTRAP, [] {
    if (actions == 0) once();
  });
  actions = 0;
  ticks_to_skip = step;
  __writeeflags(__readeflags() | kTrapFlag);
  work();
  __writeeflags(__readeflags() & ~kTrapFlag);
  return actions != 0;
}

// The exit handlers wait for threads that may be waiting for the tracker.
void ExitFromHandler(void (*work)(), int children) {
  for (int i = 0; i < children; ++i) {
    const int status = StatusOfChild([work] {
      Churn();
      static const Crowd crowd(2, [](unsigned /*round*/) { Churn(); });
      Interrupt(
          work, [] { std::exit(7); }, 1);
    });
    std::printf("status %d\n", status);
  }
}

// It ends the tracking, so it has a test of its own.
const bool has_jumps = Register("handler_jumps", [] {
  static sigjmp_buf back;
  static std::atomic<bool> may_jump = false;
  const auto work = [] {
    if (sigsetjmp(back, 1) == 0) {
      for (may_jump = true;;) Churn();
    }
    ++actions;
  };
  const auto jump = [] {
    if (may_jump.exchange(false)) siglongjmp(back, 1);
  };
  Churn();
  Interrupt(work, jump, 200);
});

}  // namespace

SCENARIO(handler_allocates) {
  Interrupt([] { Churn(); }, [] { Churn(3); }, 100);
}

SCENARIO(handler_allocates_at_each_step_of_malloc_and_free) {
  constexpr size_t kBytes = 400;
  constexpr size_t kEarly = 9;
  static std::array<void*, 40> held;
  static void* volatile own;
  const auto work = [] {
    std::free(held[0]);
    held[0] = std::malloc(kBytes);
  };
  const auto take = [] { own = std::malloc(kBytes); };
  const auto give = [] {
    std::free(own);
    own = nullptr;
  };
  for (int i = 0; i < 2000; ++i) work();  // Until the thread keeps chunks of its own.
  bool is_sound = true;
  for (const bool takes : {true, false}) {
    bool was_interrupted = true;
    for (int step = 0; was_interrupted; ++step) {
      if (!takes) take();
      for (size_t i = 1; i < kEarly; ++i) held[i] = std::malloc(kBytes);  // Leaves room for more.
      was_interrupted = InterruptAt(step, work, takes ? +take : +give);
      for (size_t i = kEarly; i < held.size(); ++i) held[i] = std::malloc(kBytes);
      const std::set<void*> distinct(held.begin(), held.end());
      is_sound &= distinct.size() == held.size() && !distinct.contains(+own);
      for (size_t i = 1; i < held.size(); ++i) std::free(held[i]);
      give();
    }
  }
  std::printf("no chunk was given out twice %d\n", is_sound);
}

SCENARIO(handler_allocates_during_snapshots) {
  Interrupt(
      Snapshot, [] { Churn(3); }, 20);
}

SCENARIO(handler_exits) {
  ExitFromHandler([] { Churn(); }, 30);
}

SCENARIO(handler_exits_during_a_snapshot) { ExitFromHandler(Snapshot, 10); }

SCENARIO(handler_forks) {
  static unsigned path = 0;
  const auto fork_and_wait = [] {
    const pid_t child = fork();
    if (child == 0) _exit(0);
    waitpid(child, nullptr, 0);
  };
  Interrupt([] { Churn(++path % 65'536); }, fork_and_wait, 30);
}

SCENARIO(handler_allocates_on_its_own_stack) {
  static std::vector<char> memory(64 << 10);
  const stack_t stack{memory.data(), 0, memory.size()};
  sigaltstack(&stack, nullptr);
  struct sigaction handler = {};
  handler.sa_handler = [](int /*signal*/) { Snapshot(); };
  handler.sa_flags = SA_ONSTACK;
  sigaction(SIGUSR1, &handler, nullptr);
  raise(SIGUSR1);
}

// A thread of the tracker's that took the signal would end the process.
SCENARIO(sigwait_after_the_first_block) {
  Snapshot();
  sigset_t blocked;
  sigfillset(&blocked);
  sigset_t before;
  sigprocmask(SIG_BLOCK, &blocked, &before);
  std::printf("nothing was blocked %d\n", sigisemptyset(&before));
  for (const int sent : {SIGTERM, SIGINT, SIGUSR1, SIGPIPE, SIGRTMIN}) {
    struct sigaction handler = {};
    sigaction(sent, nullptr, &handler);
    kill(getpid(), sent);
    Snapshot();
    int received = 0;
    sigwait(&blocked, &received);
    std::printf("got %d, default action %d\n", received, handler.sa_handler == SIG_DFL);
  }
}

SCENARIO(snapshots_interrupt_no_system_call) {
  int ends[2];
  if (pipe(ends) != 0) std::abort();
  std::jthread waiter([&] {
    pollfd awaited{ends[0], POLLIN};
    std::printf("poll gave %d\n", poll(&awaited, 1, -1));
  });
  for (int i = 0; i < 5; ++i) Snapshot();
  close(ends[1]);
}

SCENARIO(fatal_signals) {
  for (const int signal : {SIGINT, SIGTERM, SIGSEGV, SIGABRT, SIGBUS}) {
    const int status = StatusOfChild([signal] {
      Churn();
      std::signal(signal, SIG_DFL);
      const rlimit no_core{};
      setrlimit(RLIMIT_CORE, &no_core);
      kill(getpid(), signal);
      pause();
    });
    std::printf("killed by %d\n", WTERMSIG(status));
  }
}

}  // namespace host
