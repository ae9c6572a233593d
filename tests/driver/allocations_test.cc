#include <cstdlib>
#include <thread>
#include <utility>
#include <vector>

#include "tests/driver/driver_fixture.h"

namespace vramtrace::test {
namespace {

using Allocations = DriverTest;

TEST_F(Allocations, PlainBlockHasAStackAndLivesUntilItIsFreed) {
  const CUdeviceptr address = Allocate(1000);
  ASSERT_THAT(BlockAt(address), IsBlock(BlockKind::kPlain, 1000));
  EXPECT_NE(BlockAt(address)->stack, 0);
  ASSERT_CU(cuMemFree(address));
  EXPECT_FALSE(BlockAt(address));
}

TEST_F(Allocations, PitchedBlockIncludesItsPadding) {
  CUdeviceptr address = 0;
  size_t pitch = 0;
  ASSERT_CU(cuMemAllocPitch(&address, &pitch, 100, 30, 4));
  EXPECT_GT(pitch, 100);
  EXPECT_THAT(BlockAt(address), IsBlock(BlockKind::kPitched, pitch * 30));
}

TEST_F(Allocations, ManagedBlockIsOnTheCurrentDevice) {
  CUdeviceptr address = 0;
  ASSERT_CU(cuMemAllocManaged(&address, kMiB, CU_MEM_ATTACH_GLOBAL));
  EXPECT_THAT(BlockAt(address), IsBlock(BlockKind::kManaged, kMiB));
  ASSERT_CU(cuMemFree(address));
  EXPECT_FALSE(BlockAt(address));
}

TEST_F(Allocations, HostBlocksArePinned) {
  void* plain = nullptr;
  void* portable = nullptr;
  ASSERT_CU(cuMemAllocHost(&plain, 4096));
  ASSERT_CU(cuMemHostAlloc(&portable, 8192, CU_MEMHOSTALLOC_PORTABLE));
  EXPECT_THAT(BlockAt(plain), IsBlock(BlockKind::kPinnedHost, 4096, format::kPinned));
  ASSERT_CU(cuMemFreeHost(plain));
  EXPECT_FALSE(BlockAt(plain));
  EXPECT_THAT(BlockAt(portable), IsBlock(BlockKind::kPinnedHost, 8192, format::kPinned));
}

TEST_F(Allocations, RegisteredMemoryIsPinnedUntilItIsUnregistered) {
  void* memory = std::aligned_alloc(4096, kMiB);
  ASSERT_CU(cuMemHostRegister(memory, kMiB, 0));
  EXPECT_THAT(BlockAt(memory), IsBlock(BlockKind::kPinnedHost, kMiB, format::kPinned));
  ASSERT_CU(cuMemHostUnregister(memory));
  EXPECT_FALSE(BlockAt(memory));
  std::free(memory);
}

TEST_F(Allocations, FailedAllocationRecordsNothing) {
  const size_t before = Now().blocks.size();
  CUdeviceptr address = 1234;
  EXPECT_EQ(cuMemAlloc(&address, size_t{1} << 42), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(Now().blocks.size(), before);
}

TEST_F(Allocations, FailedFreeLeavesTheBlockInItsContext) {
  const CUdeviceptr address = Allocate(kMiB);
  const uint64_t id = BlockAt(address).value().id;
  ASSERT_NE(cuMemHostUnregister(reinterpret_cast<void*>(address)), CUDA_SUCCESS);
  EXPECT_EQ(BlockAt(address).value().id, id);
  ASSERT_CU(cuCtxDestroy(std::exchange(context_, nullptr)));
  EXPECT_FALSE(BlockAt(address));
}

TEST_F(Allocations, ArrayIsAsLargeAsItsElements) {
  const CUDA_ARRAY_DESCRIPTOR flat{64, 32, CU_AD_FORMAT_FLOAT, 2};
  const CUDA_ARRAY3D_DESCRIPTOR solid{16, 8, 4, CU_AD_FORMAT_HALF, 1, 0};
  CUarray image = nullptr;
  CUarray volume = nullptr;
  ASSERT_CU(cuArrayCreate(&image, &flat));
  ASSERT_CU(cuArray3DCreate(&volume, &solid));
  EXPECT_THAT(BlockAt(image), IsBlock(BlockKind::kArray, 64 * 32 * 8));
  EXPECT_THAT(BlockAt(volume), IsBlock(BlockKind::kArray, 16 * 8 * 4 * 2));
  ASSERT_CU(cuArrayDestroy(image));
  EXPECT_FALSE(BlockAt(image));
}

TEST_F(Allocations, MipmapLevelsHalveAllButTheLayers) {
  const CUDA_ARRAY3D_DESCRIPTOR shape{8, 4, 5, CU_AD_FORMAT_UNSIGNED_INT8, 1, CUDA_ARRAY3D_LAYERED};
  CUmipmappedArray array = nullptr;
  ASSERT_CU(cuMipmappedArrayCreate(&array, &shape, 4));
  EXPECT_THAT(BlockAt(array), IsBlock(BlockKind::kArray, (32 + 8 + 2 + 1) * 5));
  ASSERT_CU(cuMipmappedArrayDestroy(array));
  EXPECT_FALSE(BlockAt(array));
}

TEST_F(Allocations, ThreadsThatAllocateAtOnceLoseNothing) {
  const size_t before = Now().blocks.size();
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      Check(cuCtxSetCurrent(context_));
      for (int i = 0; i < 200; ++i) Check(cuMemFree(Allocate(512)));
      Allocate(512);
    });
  }
  threads.clear();
  EXPECT_EQ(Now().blocks.size(), before + 4);
}

}  // namespace
}  // namespace vramtrace::test
