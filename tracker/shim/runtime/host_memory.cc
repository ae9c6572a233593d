#include "tracker/shim/runtime/host_memory.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <string_view>

#include "tracker/shim/runtime/safe_read.h"

namespace vramtrace {
namespace {

using Room = HostMemory::Room;

// Version 1 writes a number near 2^63 where there is no limit.
constexpr int64_t kLargestLimit = int64_t{1} << 60;

// Takes the text up to the next `separator` off the front.
std::string_view TakeUntil(char separator, std::string_view& text) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  return part;
}

std::string_view FieldOf(std::string_view line, int index) {
  while (index-- > 0) TakeUntil(' ', line);
  return TakeUntil(' ', line);
}

bool HasMemory(std::string_view list) {
  while (!list.empty()) {
    if (TakeUntil(',', list) == "memory") return true;
  }
  return false;
}

// The start of a kernel's file of figures.
class Figures {
 public:
  explicit Figures(const std::string& path) {
    const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (fd < 0) return;
    text_ = {buffer_.data(), std::max<size_t>(read(fd, buffer_.data(), buffer_.size()) + 1, 1) - 1};
    close(fd);
  }

  // Each is -1 if there is no such number.
  int64_t At(int index) const { return Parse(FieldOf(text_, index)); }
  int64_t After(std::string_view label) const {
    for (std::string_view rest = text_; !rest.empty();) {
      const std::string_view line = TakeUntil('\n', rest);
      if (line.starts_with(label)) return Parse(line.substr(label.size()));
    }
    return -1;
  }

 private:
  static int64_t Parse(std::string_view text) {
    text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
    int64_t number = -1;
    std::from_chars(text.begin(), text.end(), number);
    return number;
  }

  std::array<char, 2048> buffer_;
  std::string_view text_;
};

void Tighten(Room& room, int64_t total, int64_t used) {
  const int64_t free = std::max<int64_t>(total - used, 0);
  if (total > 0 && used >= 0 && room.Has(free + 1)) room = {total, free};
}

int64_t CachedBytes(const Figures& statistics, bool is_version_1) {
  const int64_t active = statistics.After(is_version_1 ? "total_active_file " : "active_file ");
  const int64_t idle = statistics.After(is_version_1 ? "total_inactive_file " : "inactive_file ");
  return std::max<int64_t>(active, 0) + std::max<int64_t>(idle, 0);
}

// Each line is id:controllers:path. Version 2 lists no controllers.
std::string_view OwnCgroup(std::string_view lines, bool is_version_1) {
  while (!lines.empty()) {
    std::string_view line = TakeUntil('\n', lines);
    TakeUntil(':', line);
    const std::string_view controllers = TakeUntil(':', line);
    if (is_version_1 ? HasMemory(controllers) : controllers.empty()) return line;
  }
  return "/";
}

}  // namespace

HostMemory::HostMemory(const std::string& root)
    : meminfo_(root + "/proc/meminfo"), statm_(root + "/proc/thread-self/statm") {
  const std::string own = ReadProcFile(root + "/proc/thread-self/cgroup");
  const std::string mounts = ReadProcFile(root + "/proc/thread-self/mountinfo");
  // Each line is: id parent device top-cgroup folder options... - type source options
  for (std::string_view rest = mounts; !rest.empty();) {
    const std::string_view line = TakeUntil('\n', rest);
    const std::string_view tail = line.substr(std::min(line.find(" - "), line.size()));
    const bool is_version_1 = FieldOf(tail, 2) == "cgroup" && HasMemory(FieldOf(tail, 4));
    if (!is_version_1 && FieldOf(tail, 2) != "cgroup2") continue;
    const std::string_view top = FieldOf(line, 3);
    std::string_view path = OwnCgroup(own, is_version_1);
    if (top != "/") path = path.starts_with(top) ? path.substr(top.size()) : "";
    for (path = path == "/" ? "" : path;; path = path.substr(0, path.rfind('/'))) {
      const std::string stem =
          root + std::string(FieldOf(line, 4)) + std::string(path) + "/memory.";
      cgroups_.push_back({stem + (is_version_1 ? "limit_in_bytes" : "max"),
                          stem + (is_version_1 ? "usage_in_bytes" : "current"), stem + "stat",
                          is_version_1});
      if (!path.starts_with('/')) break;
    }
  }
}

Room HostMemory::Physical() const {
  Room room;
  if (const Figures memory(meminfo_); memory.After("MemAvailable:") >= 0) {
    const int64_t total = memory.After("MemTotal:");
    Tighten(room, total * 1024, (total - memory.After("MemAvailable:")) * 1024);
  }
  for (const Cgroup& cgroup : cgroups_) {
    const int64_t limit = Figures(cgroup.limit).At(0);
    if (limit < 0 || limit > kLargestLimit) continue;
    const int64_t usage = Figures(cgroup.usage).At(0);
    const int64_t cached = CachedBytes(Figures(cgroup.statistics), cgroup.is_version_1);
    Tighten(room, limit, usage - std::clamp<int64_t>(usage, 0, cached));
  }
  return room;
}

// The pages in statm are: all, resident, shared, text, 0, data and stack.
Room HostMemory::Virtual() const {
  Room room;
  for (const auto& [resource, field] : {std::pair(RLIMIT_AS, 0), std::pair(RLIMIT_DATA, 5)}) {
    if (rlimit limit{}; getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
      Tighten(room, static_cast<int64_t>(limit.rlim_cur),
              Figures(statm_).At(field) * getpagesize());
  }
  return room;
}

Room HostMemory::Tightest() const {
  Room room = Physical();
  const Room other = Virtual();
  Tighten(room, other.total, other.total - other.free);
  return room;
}

int64_t HostMemory::AnonymousBytes() const {
  const Figures pages(statm_);
  return (pages.At(1) - pages.At(2)) * getpagesize();
}

}  // namespace vramtrace
