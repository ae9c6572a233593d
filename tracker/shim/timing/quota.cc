#include "tracker/shim/timing/quota.h"

#include <algorithm>

#include "tracker/shim/runtime/cgroups.h"
#include "tracker/shim/runtime/proc_files.h"

namespace vramtrace::timing {
namespace {

// Returns 0 for no limit, which version 1 writes as -1 and version 2 as "max".
double CoresOf(const Cgroup& cgroup) {
  const std::string stem = cgroup.folder + "/cpu.";
  const std::string text = cgroup.is_version_1 ? ReadProcFile(stem + "cfs_quota_us") + " " +
                                                     ReadProcFile(stem + "cfs_period_us")
                                               : ReadProcFile(stem + "max");
  const int64_t quota = NumberAt(text, 0);
  const int64_t period = NumberAt(text, 1);
  return quota > 0 && period > 0 ? static_cast<double>(quota) / static_cast<double>(period) : 0;
}

}  // namespace

Quota::Periods Quota::ReadPeriods() const {
  const std::string text = ReadProcFile(folder + "/cpu.stat");
  return {std::max<int64_t>(NumberAfter(text, "nr_periods "), 0),
          std::max<int64_t>(NumberAfter(text, "nr_throttled "), 0)};
}

std::optional<Quota> FindQuota(const std::string& root) {
  std::optional<Quota> tightest;
  for (const Cgroup& cgroup : FindCgroups("cpu", root)) {
    const double cores = CoresOf(cgroup);
    if (cores > 0 && (!tightest || cores < tightest->cores)) tightest = Quota{cgroup.folder, cores};
  }
  return tightest;
}

}  // namespace vramtrace::timing
