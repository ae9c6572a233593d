#include "hooks/timing/cpu_load.h"

#include <sched.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <string>

#include "tracker/shim/runtime/proc_files.h"

namespace vramtrace::timing {
namespace {

// A core's line has its ticks as: user, nice, system, idle, iowait, irq, softirq, steal.
constexpr int kColumns = 8;
constexpr int kIdleColumn = 3;
constexpr int kWaitColumn = 4;

double Share(int64_t part, int64_t whole) {
  return whole > 0 ? std::clamp(static_cast<double>(part) / static_cast<double>(whole), 0.0, 1.0)
                   : 0;
}

}  // namespace

void CpuLoad::Read(pid_t thread, Time now) {
  Counts counts{thread, now};
  cpu_set_t allowed;
  if (sched_getaffinity(thread, sizeof allowed, &allowed) != 0) return;
  cores_ = CPU_COUNT(&allowed);
  if (last_.thread == 0) quota_ = FindQuota();
  if (quota_) {
    cores_ = static_cast<uint32_t>(std::min<double>(cores_, std::ceil(quota_->cores)));
    counts.periods = quota_->ReadPeriods();
  }
  const std::string stat = ReadProcFile("/proc/stat");
  for (size_t at = stat.find("\ncpu"); at != std::string::npos; at = stat.find("\ncpu", at + 1)) {
    char* next = nullptr;
    const size_t core = std::strtoul(&stat[at + 4], &next, 10);
    for (int column = 0; column < kColumns && CPU_ISSET(core, &allowed); ++column) {
      const int64_t ticks = std::strtoll(next, &next, 10);
      counts.ticks += ticks;
      if (column == kIdleColumn || column == kWaitColumn) counts.idle_ticks += ticks;
    }
  }
  // It has the time on a core, and then the time in the queue for one.
  counts.delayed = std::max<Time>(NumberAt(ReadThreadFile(thread, "schedstat"), 1), 0);

  if (last_.thread == thread) {
    const int64_t ticks = counts.ticks - last_.ticks;
    load_ = std::max(Share(ticks - (counts.idle_ticks - last_.idle_ticks), ticks),
                     Share(counts.periods.throttled - last_.periods.throttled,
                           counts.periods.all - last_.periods.all));
    delay_ = Share(counts.delayed - last_.delayed, now - last_.time);
  }
  last_ = counts;
}

}  // namespace vramtrace::timing
