#include "tools/cli/interrupt.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "tracker/common/format/temporary.h"

namespace vramtrace::cli {
namespace {

constexpr std::array kInterrupts = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};

}  // namespace

void EndBy(int signal) {
  format::Temporary::RemoveAll();
  std::signal(signal, SIG_DFL);
  sigset_t own;
  sigemptyset(&own);
  sigaddset(&own, signal);
  pthread_sigmask(SIG_UNBLOCK, &own, nullptr);
  std::raise(signal);
  _exit(128 + signal);  // A container's first process is immune to that.
}

sigset_t Interrupts() {
  sigset_t interrupts;
  sigemptyset(&interrupts);
  for (const int signal : kInterrupts) {
    struct sigaction now {};
    if (sigaction(signal, nullptr, &now) == 0 && now.sa_handler != SIG_IGN)
      sigaddset(&interrupts, signal);
  }
  return interrupts;
}

void EndOnInterrupt() {
  format::Temporary::ListAll();
  struct sigaction action {};
  action.sa_handler = EndBy;
  action.sa_mask = Interrupts();
  for (const int signal : kInterrupts) {
    if (sigismember(&action.sa_mask, signal) == 1) sigaction(signal, &action, nullptr);
  }
  pthread_sigmask(SIG_UNBLOCK, &action.sa_mask, nullptr);
}

InterruptDelay::InterruptDelay() {
  const sigset_t interrupts = Interrupts();
  pthread_sigmask(SIG_BLOCK, &interrupts, &original_);
}

InterruptDelay::~InterruptDelay() { pthread_sigmask(SIG_SETMASK, &original_, nullptr); }

bool IsInterrupted() {
  sigset_t pending;
  sigpending(&pending);
  return std::any_of(kInterrupts.begin(), kInterrupts.end(),
                     [&](int signal) { return sigismember(&pending, signal) == 1; });
}

}  // namespace vramtrace::cli
