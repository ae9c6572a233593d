#include "tracker/shim/timing/quota.h"

#include <cstdlib>
#include <string_view>

#include "tracker/shim/runtime/safe_read.h"

namespace vramtrace::timing {
namespace {

int64_t NumberAfter(const std::string& text, std::string_view label) {
  const size_t at = text.find(label);
  return at != std::string::npos ? std::strtoll(&text[at + label.size()], nullptr, 10) : 0;
}

// Returns 0 for no limit, which version 1 writes as -1 and version 2 as "max".
double CoresOf(const std::string& folder) {
  std::string text = ReadProcFile(folder + "/cpu.max");
  if (text.empty()) {
    text = ReadProcFile(folder + "/cpu.cfs_quota_us") + " " +
           ReadProcFile(folder + "/cpu.cfs_period_us");
  }
  const int64_t quota = NumberAfter(text, "");
  const int64_t period = NumberAfter(text, " ");
  return quota > 0 && period > 0 ? static_cast<double>(quota) / static_cast<double>(period) : 0;
}

// A container may have its own group at `mount`, so that the folders below are missing.
void Tighten(const std::string& mount, std::string group, std::optional<Quota>& tightest) {
  for (;; group.resize(group.rfind('/'))) {
    const double cores = CoresOf(mount + group);
    if (cores > 0 && (!tightest || cores < tightest->cores)) tightest = Quota{mount + group, cores};
    if (group.find('/') == std::string::npos) return;
  }
}

}  // namespace

Quota::Periods Quota::ReadPeriods() const {
  const std::string text = ReadProcFile(folder + "/cpu.stat");
  return {NumberAfter(text, "nr_periods "), NumberAfter(text, "nr_throttled ")};
}

std::optional<Quota> FindQuota(const std::string& root) {
  std::optional<Quota> tightest;
  const std::string text = ReadProcFile(root + "/proc/self/cgroup");
  // Each line is number:controllers:group, and version 2 names no controller.
  for (size_t start = 0, end = 0; (end = text.find('\n', start)) != text.npos; start = end + 1) {
    const size_t first = text.find(':', start);
    const size_t second = first < end ? text.find(':', first + 1) : end;
    if (second >= end) continue;
    const std::string controllers = "," + text.substr(first + 1, second - first - 1) + ",";
    const std::string group = text.substr(second + 1, end - second - 1);
    if (controllers == ",,") Tighten(root + "/sys/fs/cgroup", group, tightest);
    if (controllers.find(",cpu,") != std::string::npos)
      Tighten(root + "/sys/fs/cgroup/cpu", group, tightest);
  }
  return tightest;
}

}  // namespace vramtrace::timing
