// How busy the cores are that the trainer may use, and how long it waits for one. Not thread-safe.
#pragma once

#include <sys/types.h>

#include "tracker/common/format/slices.h"
#include "tracker/shim/timing/quota.h"

namespace vramtrace::timing {

class CpuLoad {
 public:
  // The figures are of the time since the call before, and stay 0 where /proc does not give them.
  void Read(pid_t thread, Time now);

  double load() const { return load_; }
  double delay() const { return delay_; }
  uint32_t cores() const { return cores_; }

 private:
  struct Counts {
    pid_t thread = 0;
    Time time = 0;
    int64_t ticks = 0;
    int64_t idle_ticks = 0;
    Time delayed = 0;
    Quota::Periods periods;
  };

  Counts last_;
  std::optional<Quota> quota_;
  double load_ = 0;
  double delay_ = 0;
  uint32_t cores_ = 0;
};

}  // namespace vramtrace::timing
