// A cgroup's limit on processor time, as from `docker run --cpus` or Kubernetes. Under one, a
// process can be short of cores while most of the machine's are idle.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace vramtrace::timing {

struct Quota {
  // The scheduler's periods so far in which the group had work, and those in which it ran out.
  struct Periods {
    int64_t all = 0;
    int64_t throttled = 0;
  };
  Periods ReadPeriods() const;

  std::string folder;
  double cores = 0;
};

// The tightest one on this process's group or a group above it, in cgroup version 1 or 2. Tests
// give a `root` for /proc and /sys.
std::optional<Quota> FindQuota(const std::string& root = "");

}  // namespace vramtrace::timing
