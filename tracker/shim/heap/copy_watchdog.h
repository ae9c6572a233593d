// Decides when a copy of the process must give up. It allocates nothing, for a signal handler.
#pragma once

#include <sys/types.h>

#include <chrono>

#include "tracker/shim/runtime/host_memory.h"

namespace vramtrace::heap {

class CopyWatchdog {
 public:
  using Duration = std::chrono::microseconds;
  enum class Verdict { kGoOn, kNoRoom, kOverdue };

  CopyWatchdog(const HostMemory& memory, pid_t program);

  // Call again after interval().
  Verdict Check();
  Duration interval() const { return interval_; }

  // Call while the copy waits on purpose, so that it is not taken for deadlocked.
  void NoteWaiting() { idle_ = {}; }

 private:
  const HostMemory& memory_;
  const int program_;  // A pidfd, which stays open for the life of the copy.
  const Duration most_cpu_time_;
  Duration interval_{};
  // These add up intervals, so that time in a frozen cgroup does not count.
  Duration after_program_{};
  Duration idle_{};
  Duration work_while_idle_{};
  Duration cpu_time_{};
};

}  // namespace vramtrace::heap
