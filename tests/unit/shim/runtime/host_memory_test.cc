#include "tracker/shim/runtime/host_memory.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace vramtrace {
namespace {

namespace fs = std::filesystem;

class HostMemoryTest : public testing::Test {
 protected:
  HostMemoryTest() {
    Write("proc/meminfo", "MemTotal: 100 kB\nMemFree: 1 kB\nMemAvailable:   60 kB\n");
  }
  ~HostMemoryTest() override { fs::remove_all(root_); }

  void Write(const std::string& path, const std::string& text) {
    fs::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << text;
  }

  std::pair<int64_t, int64_t> TotalAndFree() const {
    const HostMemory::Room room = HostMemory(root_).Physical();
    return {room.total, room.free};
  }

 private:
  const fs::path root_ = fs::path(testing::TempDir()) / ("host-" + std::to_string(getpid()));
};

using Figures = std::pair<int64_t, int64_t>;

TEST_F(HostMemoryTest, WithNoCgroupItIsTheMachines) {
  EXPECT_EQ(TotalAndFree(), Figures(100 * 1024, 60 * 1024));
}

TEST_F(HostMemoryTest, AJobsLimitBindsItsTasksAndItsCachedFilesAreFree) {
  Write("proc/thread-self/cgroup", "0::/slurm/job_7/task_0\n");
  Write("proc/thread-self/mountinfo", "30 1 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw\n");
  Write("cg/slurm/job_7/task_0/memory.max", "max\n");
  Write("cg/slurm/job_7/memory.max", "9000\n");
  Write("cg/slurm/job_7/memory.current", "8000\n");
  Write("cg/slurm/job_7/memory.stat", "anon 5000\nfile 3000\ninactive_file 500\nactive_file 200\n");
  Write("cg/slurm/memory.max", "50000\n");
  Write("cg/slurm/memory.current", "8000\n");
  EXPECT_EQ(TotalAndFree(), Figures(9000, 1700));
  Write("cg/slurm/memory.current", "49900\n");  // Other jobs have taken the rest.
  EXPECT_EQ(TotalAndFree(), Figures(50000, 100));
}

TEST_F(HostMemoryTest, InVersion1AContainersMountBeginsAtItsOwnCgroup) {
  Write("proc/thread-self/cgroup", "5:cpu:/other\n4:memory:/docker/abc/worker\n0::/\n");
  Write("proc/thread-self/mountinfo",
        "31 1 0:27 /other /cg/cpu ro - cgroup cgroup rw,cpu\n"
        "32 1 0:28 /docker/abc /cg/memory ro - cgroup cgroup rw,memory\n");
  Write("cg/memory/memory.limit_in_bytes", "9223372036854771712\n");
  Write("cg/memory/worker/memory.limit_in_bytes", "4000\n");
  Write("cg/memory/worker/memory.usage_in_bytes", "3900\n");
  Write("cg/memory/worker/memory.stat", "inactive_file 1\ntotal_inactive_file 400\n");
  EXPECT_EQ(TotalAndFree(), Figures(4000, 500));
}

TEST_F(HostMemoryTest, InVersion1TheTightestOfNestedLimitsBindsAtWhateverDepth) {
  Write("proc/thread-self/cgroup", "4:memory:/pod/container/worker\n0::/elsewhere\n");
  Write("proc/thread-self/mountinfo",
        "30 1 0:26 / /cg/unified rw - cgroup2 cgroup2 rw\n"
        "32 1 0:28 / /cg/memory rw - cgroup cgroup rw,memory\n");
  const auto limit = [&](const std::string& cgroup, int64_t bytes, int64_t used) {
    Write("cg/memory" + cgroup + "/memory.limit_in_bytes", std::to_string(bytes));
    Write("cg/memory" + cgroup + "/memory.usage_in_bytes", std::to_string(used));
  };
  limit("/pod/container/worker", 3000, 1000);
  limit("/pod/container", 6000, 2000);
  limit("/pod", 9000, 3000);
  limit("/pod/sibling", 100, 99);
  EXPECT_EQ(TotalAndFree(), Figures(3000, 2000));
  limit("/pod/container", 6000, 5000);
  EXPECT_EQ(TotalAndFree(), Figures(6000, 1000));
  limit("/pod", 9000, 8500);
  EXPECT_EQ(TotalAndFree(), Figures(9000, 500));
}

}  // namespace
}  // namespace vramtrace
