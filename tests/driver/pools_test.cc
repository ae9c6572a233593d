#include <vramtrace/vramtrace.h>

#include "tests/driver/driver_fixture.h"

namespace vramtrace::test {
namespace {

using Pools = DriverTest;

CUmemPoolProps PoolAt(CUmemLocation location) {
  return {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED, .location = location};
}

int64_t Attribute(CUmemoryPool pool, CUmemPool_attribute attribute) {
  int64_t value = 0;
  Check(cuMemPoolGetAttribute(pool, attribute, &value));
  return value;
}

TEST_F(Pools, DefaultPoolHasTheDriversFigures) {
  CUdeviceptr address = 0;
  ASSERT_CU(cuMemAllocAsync(&address, 3 * kMiB, stream_));
  EXPECT_THAT(BlockAt(address), IsBlock(BlockKind::kStreamOrdered, 3 * kMiB));
  CUmemoryPool handle = nullptr;
  ASSERT_CU(cuDeviceGetMemPool(&handle, 0));
  const format::Pool pool = PoolOfBlockAt(address).value();
  EXPECT_EQ(pool.kind, PoolKind::kStreamOrdered);
  EXPECT_FALSE(pool.is_torch);
  EXPECT_GE(pool.used, 3 * kMiB);
  EXPECT_EQ(pool.used, Attribute(handle, CU_MEMPOOL_ATTR_USED_MEM_CURRENT));
  EXPECT_EQ(pool.reserved, Attribute(handle, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT));
  ASSERT_CU(cuMemFreeAsync(address, stream_));
  EXPECT_FALSE(BlockAt(address));
}

TEST_F(Pools, PlainFreeEndsAStreamOrderedBlock) {
  CUdeviceptr address = 0;
  ASSERT_CU(cuMemAllocAsync(&address, kMiB, stream_));
  ASSERT_CU(cuCtxSynchronize());
  ASSERT_CU(cuMemFree(address));
  EXPECT_FALSE(BlockAt(address));
}

TEST_F(Pools, BlocksOutliveTheirDestroyedPool) {
  const CUmemPoolProps properties = PoolAt(kFirstDevice);
  CUmemoryPool pool = nullptr;
  CUdeviceptr address = 0;
  ASSERT_CU(cuMemPoolCreate(&pool, &properties));
  ASSERT_CU(cuMemAllocFromPoolAsync(&address, kMiB, pool, stream_));
  EXPECT_EQ(PoolOfBlockAt(address).value().used, kMiB);
  ASSERT_CU(cuMemPoolDestroy(pool));
  EXPECT_FALSE(PoolOfBlockAt(address));
  ASSERT_CU(cuMemFreeAsync(address, stream_));
  EXPECT_FALSE(BlockAt(address));
}

TEST_F(Pools, PoolThatCannotBeDestroyedStays) {
  CUmemoryPool pool = nullptr;
  CUdeviceptr address = 0;
  ASSERT_CU(cuDeviceGetMemPool(&pool, 0));
  ASSERT_CU(cuMemAllocAsync(&address, kMiB, stream_));
  ASSERT_NE(cuMemPoolDestroy(pool), CUDA_SUCCESS);
  EXPECT_TRUE(PoolOfBlockAt(address));
  ASSERT_CU(cuMemFreeAsync(address, stream_));
}

TEST_F(Pools, HostPoolIsPinned) {
  const CUmemPoolProps properties = PoolAt(kHostNode);
  CUmemoryPool pool = nullptr;
  CUdeviceptr address = 0;
  if (cuMemPoolCreate(&pool, &properties) != CUDA_SUCCESS ||
      cuMemAllocFromPoolAsync(&address, kMiB, pool, stream_) != CUDA_SUCCESS) {
    GTEST_SKIP() << "The driver has no host pools.";
  }
  EXPECT_THAT(BlockAt(address), IsBlock(BlockKind::kStreamOrdered, kMiB, format::kPinned));
  ASSERT_CU(cuMemFreeAsync(address, stream_));
  ASSERT_CU(cuMemPoolDestroy(pool));
}

TEST_F(Pools, BlockIsOnTheDeviceOfItsStreamOrPool) {
  if (DeviceCount() < 2) GTEST_SKIP() << "There is one device.";
  CUcontext other = NewContext(1);
  const CUmemPoolProps properties = PoolAt(kFirstDevice);
  CUmemoryPool pool = nullptr;
  CUdeviceptr by_stream = 0;
  CUdeviceptr by_pool = 0;
  CUdeviceptr by_context = 0;
  ASSERT_CU(cuMemPoolCreate(&pool, &properties));
  ASSERT_CU(cuMemAllocAsync(&by_stream, kMiB, stream_));
  ASSERT_CU(cuMemAllocFromPoolAsync(&by_pool, kMiB, pool, nullptr));
  ASSERT_CU(cuMemAllocAsync(&by_context, kMiB, nullptr));
  EXPECT_THAT(BlockAt(by_stream), IsBlock(BlockKind::kStreamOrdered, kMiB, 0));
  EXPECT_THAT(BlockAt(by_pool), IsBlock(BlockKind::kStreamOrdered, kMiB, 0));
  EXPECT_THAT(BlockAt(by_context), IsBlock(BlockKind::kStreamOrdered, kMiB, 1));
  for (const CUdeviceptr address : {by_stream, by_pool, by_context}) Check(cuMemFree(address));
  ASSERT_CU(cuCtxDestroy(other));
}

TEST_F(Pools, ReclaimTrimsWhatAPoolKeeps) {
  const CUmemPoolProps properties = PoolAt(kFirstDevice);
  CUmemoryPool pool = nullptr;
  CUdeviceptr address = 0;
  uint64_t keep_all = UINT64_MAX;
  ASSERT_CU(cuMemPoolCreate(&pool, &properties));
  ASSERT_CU(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep_all));
  ASSERT_CU(cuMemAllocFromPoolAsync(&address, 64 * kMiB, pool, stream_));
  ASSERT_CU(cuMemFreeAsync(address, stream_));
  ASSERT_CU(cuCtxSynchronize());
  EXPECT_GE(Reclaim(), 64 * kMiB);
  EXPECT_EQ(Attribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT), 0);
  ASSERT_CU(cuMemPoolDestroy(pool));
}

}  // namespace
}  // namespace vramtrace::test
