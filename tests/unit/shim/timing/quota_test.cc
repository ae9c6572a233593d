#include "tracker/shim/timing/quota.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace vramtrace::timing {
namespace {

class Cgroups : public testing::Test {
 protected:
  ~Cgroups() override { std::filesystem::remove_all(root_); }

  void Write(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(root_ + path).parent_path());
    std::ofstream(root_ + path) << text;
  }

  Quota Found() const { return FindQuota(root_).value_or(Quota{}); }

  const std::string root_ = testing::TempDir() + "quota-" + std::to_string(getpid());
};

TEST_F(Cgroups, TheTightestAboveTheProcessCounts) {
  Write("/proc/thread-self/mountinfo", "30 1 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n");
  Write("/proc/thread-self/cgroup", "0::/pods/a:b/worker\n");
  Write("/sys/fs/cgroup/pods/cpu.max", "800000 100000\n");
  Write("/sys/fs/cgroup/pods/a:b/cpu.max", "125000 50000\n");
  Write("/sys/fs/cgroup/pods/a:b/cpu.stat", "usage_usec 9\nnr_periods 40\nnr_throttled 31\n");
  Write("/sys/fs/cgroup/pods/a:b/worker/cpu.max", "max 100000\n");
  Write("/sys/fs/cgroup/pods/other/cpu.max", "1000 100000\n");
  EXPECT_EQ(Found().cores, 2.5);
  EXPECT_EQ(Found().ReadPeriods().all, 40);
  EXPECT_EQ(Found().ReadPeriods().throttled, 31);
}

TEST_F(Cgroups, AContainerOfVersion1SeesOnlyItsOwnGroup) {
  Write("/proc/thread-self/mountinfo",
        "31 1 0:27 /pinned /sys/fs/cgroup/cpu/pinned ro - cgroup cgroup rw,cpuset\n"
        "32 1 0:28 /docker/abc /sys/fs/cgroup/cpu ro - cgroup cgroup rw,cpu,cpuacct\n");
  Write("/proc/thread-self/cgroup", "5:cpuset:/pinned\n4:cpu,cpuacct:/docker/abc\n0::/\n");
  Write("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "400000\n");
  Write("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  Write("/sys/fs/cgroup/cpu/pinned/cpu.cfs_quota_us", "1000\n");
  Write("/sys/fs/cgroup/cpu/pinned/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(Found().cores, 4);
}

TEST_F(Cgroups, NoLimitAndNonsenseGiveNone) {
  EXPECT_FALSE(FindQuota(root_));
  Write("/proc/thread-self/mountinfo",
        "nonsense\n30 1 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n"
        "31 1 0:27 / /sys/fs/cgroup/cpu ro - cgroup cgroup rw,cpu\n");
  Write("/proc/thread-self/cgroup", "\nnonsense\n7:cpu\n1:cpu:/\n0::\n");
  Write("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  Write("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  Write("/sys/fs/cgroup/cpu.max", "100000 0\n");
  EXPECT_FALSE(FindQuota(root_));
}

}  // namespace
}  // namespace vramtrace::timing
