#include <unistd.h>

#include <cstdlib>

#include "tests/driver/driver_fixture.h"

namespace vramtrace::test {
namespace {

using Contexts = DriverTest;

CUcontext RetainPrimary() {
  CUcontext primary = nullptr;
  Check(cuDevicePrimaryCtxRetain(&primary, 0));
  Check(cuCtxSetCurrent(primary));
  return primary;
}

TEST_F(Contexts, DestroyFreesOnlyItsOwnBlocks) {
  const CUdeviceptr kept = Allocate(kMiB);
  CUcontext other = NewContext(0);
  const CUdeviceptr plain = Allocate(kMiB);
  void* pinned = nullptr;
  ASSERT_CU(cuMemAllocHost(&pinned, kMiB));
  ASSERT_CU(cuCtxDestroy(other));
  EXPECT_FALSE(BlockAt(plain));
  EXPECT_FALSE(BlockAt(pinned));
  EXPECT_TRUE(BlockAt(kept));
}

TEST_F(Contexts, OnlyTheLastReleaseFreesThePrimarysBlocks) {
  RetainPrimary();
  RetainPrimary();
  const CUdeviceptr address = Allocate(kMiB);
  ASSERT_CU(cuDevicePrimaryCtxRelease(0));
  EXPECT_TRUE(BlockAt(address));
  ASSERT_CU(cuDevicePrimaryCtxRelease(0));
  EXPECT_FALSE(BlockAt(address));
}

TEST_F(Contexts, ResetSparesPooledAndVirtualMemory) {
  RetainPrimary();
  const CUdeviceptr plain = Allocate(kMiB);
  CUdeviceptr pooled = 0;
  ASSERT_CU(cuMemAllocAsync(&pooled, kMiB, nullptr));
  ASSERT_CU(cuCtxSynchronize());
  const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                       .location = kFirstDevice};
  CUmemGenericAllocationHandle handle = 0;
  ASSERT_CU(cuMemCreate(&handle, 2 * kMiB, &properties, 0));
  const size_t before = Now().blocks.size();

  ASSERT_CU(cuDevicePrimaryCtxReset(0));
  EXPECT_FALSE(BlockAt(plain));
  EXPECT_EQ(Now().blocks.size(), before - 1);

  // The driver agrees that they were still there.
  cuDevicePrimaryCtxRelease(0);
  ASSERT_CU(cuCtxSetCurrent(context_));
  ASSERT_CU(cuMemFree(pooled));
  ASSERT_CU(cuMemRelease(handle));
  EXPECT_EQ(Now().blocks.size(), before - 3);
}

TEST_F(Contexts, EachBlockIsOnItsContextsDevice) {
  if (DeviceCount() < 2) GTEST_SKIP() << "There is one device.";
  const CUdeviceptr first = Allocate(kMiB);
  const int last_device = DeviceCount() - 1;
  CUcontext other = NewContext(last_device);
  EXPECT_THAT(BlockAt(Allocate(kMiB)), IsBlock(BlockKind::kPlain, kMiB, last_device));
  ASSERT_CU(cuCtxDestroy(other));
  EXPECT_THAT(BlockAt(first), IsBlock(BlockKind::kPlain, kMiB, 0));
}

// Ends as a program on the CUDA runtime does, and exits 0 if its leak is still on record.
void LeakAndExit() {
  static CUdeviceptr leaked = 0;
  RetainPrimary();
  std::atexit([] {
    cuDevicePrimaryCtxRelease(0);
    _exit(BlockAt(leaked) ? 0 : 1);
  });
  leaked = Allocate(kMiB);
  std::exit(2);
}

TEST(ContextsDeathTest, ReleaseAtExitDoesNotHideALeak) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(LeakAndExit(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace vramtrace::test
