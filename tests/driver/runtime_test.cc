// The CUDA runtime, linked statically or as a shared library, on a real card.
#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <iostream>

#include "tests/driver/snapshots.h"

#define ASSERT_CUDA(call) ASSERT_EQ(call, cudaSuccess)

cudaError_t StoreOnDevice(int* target, int value);

namespace vramtrace::test {
namespace {

using format::BlockKind;

TEST(Runtime, Malloc) {
  void* data = nullptr;
  int copy = 0;
  ASSERT_CUDA(cudaMalloc(&data, 3 * kMiB));
  EXPECT_THAT(BlockAt(data), IsBlock(BlockKind::kPlain, 3 * kMiB));
  ASSERT_CUDA(StoreOnDevice(static_cast<int*>(data), 42));
  ASSERT_CUDA(cudaMemcpy(&copy, data, sizeof copy, cudaMemcpyDeviceToHost));
  EXPECT_EQ(copy, 42);
  ASSERT_CUDA(cudaFree(data));
  EXPECT_FALSE(BlockAt(data));
}

TEST(Runtime, MallocPitch) {
  void* data = nullptr;
  size_t pitch = 0;
  ASSERT_CUDA(cudaMallocPitch(&data, &pitch, 100, 30));
  EXPECT_THAT(BlockAt(data), IsBlock(BlockKind::kPitched, pitch * 30));
  ASSERT_CUDA(cudaFree(data));
  EXPECT_FALSE(BlockAt(data));
}

TEST(Runtime, MallocManaged) {
  void* data = nullptr;
  ASSERT_CUDA(cudaMallocManaged(&data, 2 * kMiB));
  EXPECT_THAT(BlockAt(data), IsBlock(BlockKind::kManaged, 2 * kMiB));
  ASSERT_CUDA(cudaFree(data));
  EXPECT_FALSE(BlockAt(data));
}

TEST(Runtime, MallocHost) {
  void* data = nullptr;
  ASSERT_CUDA(cudaMallocHost(&data, kMiB));
  EXPECT_THAT(BlockAt(data), IsBlock(BlockKind::kPinnedHost, kMiB, format::kPinned));
  ASSERT_CUDA(cudaFreeHost(data));
  EXPECT_FALSE(BlockAt(data));
}

TEST(Runtime, MallocAsync) {
  void* data = nullptr;
  ASSERT_CUDA(cudaMallocAsync(&data, kMiB, cudaStreamPerThread));
  EXPECT_THAT(BlockAt(data), IsBlock(BlockKind::kStreamOrdered, kMiB));
  EXPECT_EQ(PoolOfBlockAt(reinterpret_cast<uintptr_t>(data)).value().used, kMiB);
  ASSERT_CUDA(cudaFreeAsync(data, cudaStreamPerThread));
  EXPECT_FALSE(BlockAt(data));
}

TEST(Runtime, MallocArray) {
  const cudaChannelFormatDesc channel{32, 0, 0, 0, cudaChannelFormatKindFloat};
  cudaArray_t array = nullptr;
  ASSERT_CUDA(cudaMallocArray(&array, &channel, 64, 32));
  EXPECT_THAT(BlockAt(array), IsBlock(BlockKind::kArray, 64 * 32 * 4));
  ASSERT_CUDA(cudaFreeArray(array));
  EXPECT_FALSE(BlockAt(array));
}

TEST(Runtime, DeviceResetFreesAndTrackingGoesOn) {
  for (int round = 0; round < 2; ++round) {
    void* data = nullptr;
    ASSERT_CUDA(cudaMalloc(&data, kMiB));
    EXPECT_TRUE(BlockAt(data));
    ASSERT_CUDA(cudaDeviceReset());
    EXPECT_FALSE(BlockAt(data));
  }
}

}  // namespace
}  // namespace vramtrace::test

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  if (int count = 0; cudaGetDeviceCount(&count) != cudaSuccess || count == 0) {
    std::cout << "Skipped: there is no GPU.\n";
    return vramtrace::test::kSkipped;
  }
  return RUN_ALL_TESTS();
}
