// Ends the command at once on SIGHUP, SIGINT or SIGTERM, with nothing left behind. One that was
// ignored at the start, as under nohup, stays so.
#pragma once

#include <csignal>

namespace vramtrace::cli {

// Removes the temporary files, and dies of that signal. A handler may call it.
[[noreturn]] void EndBy(int signal);

// From here on, each interrupt does that. Call it before starting a thread.
void EndOnInterrupt();

// Holds interrupts back, for a caller that has a process to stop or a folder to remove. One that
// came meanwhile takes effect as this is destroyed. Make it before starting a thread.
class InterruptDelay {
 public:
  InterruptDelay();
  InterruptDelay(const InterruptDelay&) = delete;
  InterruptDelay& operator=(const InterruptDelay&) = delete;
  ~InterruptDelay();

 private:
  sigset_t original_;
};

// Those that are not ignored.
sigset_t Interrupts();

// Whether one is being held back.
bool IsInterrupted();

}  // namespace vramtrace::cli
