#include "tracker/shim/runtime/cgroups.h"

#include <algorithm>

#include "tracker/shim/runtime/proc_files.h"

namespace vramtrace {
namespace {

bool ListHas(std::string_view list, std::string_view item) {
  while (!list.empty()) {
    if (TakeUntil(',', list) == item) return true;
  }
  return false;
}

// Each line is id:controllers:path. Version 2 lists no controllers.
std::string_view OwnCgroup(std::string_view lines, std::string_view controller, bool is_version_1) {
  while (!lines.empty()) {
    std::string_view line = TakeUntil('\n', lines);
    TakeUntil(':', line);
    const std::string_view controllers = TakeUntil(':', line);
    if (is_version_1 ? ListHas(controllers, controller) : controllers.empty()) return line;
  }
  return "/";
}

}  // namespace

std::vector<Cgroup> FindCgroups(std::string_view controller, const std::string& root) {
  std::vector<Cgroup> cgroups;
  const std::string own = ReadProcFile(root + "/proc/thread-self/cgroup");
  const std::string mounts = ReadProcFile(root + "/proc/thread-self/mountinfo");
  // Each line is: id parent device top-cgroup folder options... - type source options
  for (std::string_view rest = mounts; !rest.empty();) {
    const std::string_view line = TakeUntil('\n', rest);
    const std::string_view tail = line.substr(std::min(line.find(" - "), line.size()));
    const bool is_version_1 = FieldAt(tail, 2) == "cgroup" && ListHas(FieldAt(tail, 4), controller);
    if (!is_version_1 && FieldAt(tail, 2) != "cgroup2") continue;
    // A container's mount may begin at its own cgroup, and not at the machine's root.
    const std::string_view top = FieldAt(line, 3);
    std::string_view path = OwnCgroup(own, controller, is_version_1);
    if (top != "/") path = path.starts_with(top) ? path.substr(top.size()) : "";
    for (path = path == "/" ? "" : path;; path = path.substr(0, path.rfind('/'))) {
      cgroups.push_back({root + std::string(FieldAt(line, 4)) + std::string(path), is_version_1});
      if (!path.starts_with('/')) break;
    }
  }
  return cgroups;
}

}  // namespace vramtrace
