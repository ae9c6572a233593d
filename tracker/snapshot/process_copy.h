// A copy of the process, which does some work on its memory as it was while the program runs on.
// It is a bare clone with no exit signal, so no fork handler runs, no SIGCHLD is sent, and wait()
// does not see it. It has one thread, and must take no lock that another may have held.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "tracker/base/host_memory.h"

namespace vramtrace::snapshot {

class ProcessCopy {
 public:
  enum class Status : uint32_t {
    kStarting,
    kWorking,
    // These are final.
    kFinished,
    kNoRoom,  // It left, because the host's memory ran low.
    kFailed,  // It crashed, was killed or cancelled, or took too long.
  };
  static constexpr size_t kLargestReply = 4 << 20;

  struct Work {
    std::function<void()> start;       // The program waits for this, so it must be brief.
    std::function<std::string()> run;  // Returns the reply.
  };

  // False where a clone could harm the program.
  static bool IsSafe();

  // Null if the clone is refused. The copy has closed every descriptor by the time this returns.
  static std::unique_ptr<ProcessCopy> Start(const HostMemory& memory, const Work& work);

  ProcessCopy(const ProcessCopy&) = delete;
  ProcessCopy& operator=(const ProcessCopy&) = delete;
  ~ProcessCopy();

  // Any thread may call these, and so may a later copy.
  Status Poll();
  Status Await();
  std::string_view reply() const;          // Once it has finished.
  std::chrono::microseconds Time() const;  // That it has taken so far.

  // It writes no file after this has returned.
  void Cancel();
  // Returns whether its process is gone too. One that has finished takes a moment to go.
  bool Reap(bool may_wait);

  // Call in a copy. Nothing ends it during `write`, which would leave half a file.
  static void Undisturbed(const std::function<void()>& write);

  struct Shared;

 private:
  explicit ProcessCopy(Shared& shared) : shared_(shared) {}

  Shared& shared_;
  pid_t pid_ = -1;
  std::atomic<bool> is_reaped_ = false;
};

}  // namespace vramtrace::snapshot
