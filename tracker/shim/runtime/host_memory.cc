#include "tracker/shim/runtime/host_memory.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "tracker/shim/runtime/cgroups.h"
#include "tracker/shim/runtime/proc_files.h"

namespace vramtrace {
namespace {

using Room = HostMemory::Room;

// Version 1 writes a number near 2^63 where there is no limit.
constexpr int64_t kLargestLimit = int64_t{1} << 60;

// The start of one of the kernel's files of numbers, read without allocating.
class NumbersFile {
 public:
  explicit NumbersFile(const std::string& path) {
    const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (fd < 0) return;
    text_ = {buffer_.data(), std::max<size_t>(read(fd, buffer_.data(), buffer_.size()) + 1, 1) - 1};
    close(fd);
  }

  int64_t At(int index) const { return NumberAt(text_, index); }
  int64_t After(std::string_view label) const { return NumberAfter(text_, label); }

 private:
  std::array<char, 2048> buffer_;
  std::string_view text_;
};

void Tighten(Room& room, int64_t total, int64_t used) {
  const int64_t free = std::max<int64_t>(total - used, 0);
  if (total > 0 && used >= 0 && room.Has(free + 1)) room = {total, free};
}

int64_t CachedBytes(const NumbersFile& statistics, bool is_version_1) {
  const int64_t active = statistics.After(is_version_1 ? "total_active_file " : "active_file ");
  const int64_t idle = statistics.After(is_version_1 ? "total_inactive_file " : "inactive_file ");
  return std::max<int64_t>(active, 0) + std::max<int64_t>(idle, 0);
}

}  // namespace

HostMemory::HostMemory(const std::string& root)
    : meminfo_(root + "/proc/meminfo"), statm_(root + "/proc/thread-self/statm") {
  for (const auto& [folder, is_version_1] : FindCgroups("memory", root)) {
    const std::string stem = folder + "/memory.";
    cgroups_.push_back({stem + (is_version_1 ? "limit_in_bytes" : "max"),
                        stem + (is_version_1 ? "usage_in_bytes" : "current"), stem + "stat",
                        is_version_1});
  }
}

Room HostMemory::Physical() const {
  Room room;
  if (const NumbersFile memory(meminfo_); memory.After("MemAvailable:") >= 0) {
    const int64_t total = memory.After("MemTotal:");
    Tighten(room, total * 1024, (total - memory.After("MemAvailable:")) * 1024);
  }
  for (const CgroupFiles& cgroup : cgroups_) {
    const int64_t limit = NumbersFile(cgroup.limit).At(0);
    if (limit < 0 || limit > kLargestLimit) continue;
    const int64_t usage = NumbersFile(cgroup.usage).At(0);
    const int64_t cached = CachedBytes(NumbersFile(cgroup.statistics), cgroup.is_version_1);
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
              NumbersFile(statm_).At(field) * getpagesize());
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
  const NumbersFile pages(statm_);
  return (pages.At(1) - pages.At(2)) * getpagesize();
}

}  // namespace vramtrace
