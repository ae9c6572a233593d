// How much more of the host's memory this process can take.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace vramtrace {

// Once it is made, it allocates nothing and takes no lock, so a signal handler may ask it.
class HostMemory {
 public:
  struct Room {
    int64_t total = -1;  // -1 if no limit is known.
    int64_t free = -1;
    bool Has(int64_t bytes) const { return free < 0 || free >= bytes; }
  };

  // Finds the process's cgroups. `root` comes before every path.
  explicit HostMemory(const std::string& root = "");

  // The tightest of the machine's memory and the limits of its cgroup and all those around that,
  // in version 1 or 2. Cached files count as free. Past this, the kernel kills.
  Room Physical() const;

  // The tighter of RLIMIT_AS and RLIMIT_DATA. Past this, allocations fail.
  Room Virtual() const;

  Room Tightest() const;

  // The process's resident memory that no file backs.
  int64_t AnonymousBytes() const;

 private:
  struct CgroupFiles {
    std::string limit;
    std::string usage;
    std::string statistics;
    bool is_version_1;
  };

  std::string meminfo_;
  std::string statm_;
  std::vector<CgroupFiles> cgroups_;
};

}  // namespace vramtrace
