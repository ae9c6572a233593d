// Finds the cgroups whose limits bind this process, in version 1 or 2.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace vramtrace {

struct Cgroup {
  std::string folder;
  bool is_version_1;
};

// The process's own cgroup for a controller such as "memory", and each one around it as far as it
// is mounted. Tests give a `root`, which comes before every path.
std::vector<Cgroup> FindCgroups(std::string_view controller, const std::string& root);

}  // namespace vramtrace
