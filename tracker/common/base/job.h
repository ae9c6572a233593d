// The job that a launcher has made this process a rank of, as its environment tells.
#pragma once

#include <cstdint>
#include <string>

namespace vramtrace {

struct Job {
  int32_t rank = -1;
  uint32_t world_size = 0;  // 0 if it is not known.
  // The same for every rank, and fit for a file's name. Empty if the process is in no job.
  std::string name;
  bool is_name_unique = false;  // No earlier job had it.
  uint32_t attempt = 0;         // How often the launcher has restarted the ranks.
};

Job FindJob();

// A new name in the working directory, such as "vramtrace-20250131-142500-4211".
std::string DefaultOutputName();

}  // namespace vramtrace
