// A copy of the process, which does some work on its memory as it was while the program runs on.
// It is a bare clone, so no fork handler runs. It has one thread, and must take no lock that
// another may have held.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <string_view>

#include "tracker/shim/heap/inside_copy.h"

namespace vramtrace::heap {

class ProcessCopy {
 public:
  // Null if the clone is refused. The copy has closed every descriptor by the time this returns.
  static std::unique_ptr<ProcessCopy> Start(const HostMemory& memory, const CopyWork& work);

  ProcessCopy(const ProcessCopy&) = delete;
  ProcessCopy& operator=(const ProcessCopy&) = delete;
  ~ProcessCopy();

  // Any thread may call these, and so may a later copy.
  CopyStatus Poll();
  CopyStatus Await();
  std::string_view reply() const;          // Once it has finished.
  std::chrono::microseconds Time() const;  // That it has taken so far.

  // It writes no file after this has returned.
  void Cancel();

  // Call once it has ended. Returns whether nothing more is to be done about its process.
  bool Reap(bool may_wait);

 private:
  explicit ProcessCopy(SharedWithCopy& shared) : shared_(shared) {}

  SharedWithCopy& shared_;
  pid_t pid_ = -1;
  bool is_child_ = false;
};

}  // namespace vramtrace::heap
