// <vramtrace/gtest.h>, as a user's tests would use it.
#include <cuda.h>
#include <gmock/gmock.h>
#include <gtest/gtest-spi.h>
#include <vramtrace/gtest.h>

#include <stdexcept>
#include <vector>

namespace {

using ::testing::Not;
using vramtrace::LeaksAtMost;
using vramtrace::LeaksNothing;
using vramtrace::Measure;

constexpr size_t kMiB = 1 << 20;

std::vector<CUdeviceptr> kept_buffers;

CUdeviceptr Allocate(size_t size) {
  CUdeviceptr address = 0;
  EXPECT_EQ(cuMemAlloc(&address, size), CUDA_SUCCESS);
  return address;
}

void Leak() { kept_buffers.push_back(Allocate(3 * kMiB)); }

class Matcher : public ::testing::Test {
 protected:
  void SetUp() override {
    CUcontext context = nullptr;
    ASSERT_EQ(cuInit(0), CUDA_SUCCESS);
    ASSERT_EQ(cuDevicePrimaryCtxRetain(&context, 0), CUDA_SUCCESS);
    ASSERT_EQ(cuCtxSetCurrent(context), CUDA_SUCCESS);
  }
};

TEST_F(Matcher, ALeakFailsWithItsHolderAndRunsOnce) {
  const size_t before = kept_buffers.size();
  EXPECT_NONFATAL_FAILURE(EXPECT_THAT(Measure(Leak), LeaksNothing()), "kept_buffers");
  EXPECT_EQ(kept_buffers.size(), before + 1);
}

TEST_F(Matcher, TheLimitIsOnThisWorkAlone) {
  Leak();
  EXPECT_THAT(Measure(Leak),
              ::testing::AllOf(LeaksAtMost(3 * kMiB), Not(LeaksAtMost(3 * kMiB - 1))));
  EXPECT_THAT(Measure([] { cuMemFree(Allocate(8 * kMiB)); }), LeaksNothing());
}

TEST_F(Matcher, FreeingAnEarlierLeakExcusesNoNewOne) {
  Leak();
  const auto swap = [] { cuMemFree(std::exchange(kept_buffers.back(), Allocate(kMiB))); };
  EXPECT_EQ(Measure(swap).surviving_bytes(), kMiB);
}

TEST_F(Matcher, AnExceptionEndsTheFold) {
  EXPECT_THROW(Measure([] { throw std::runtime_error("in the work"); }), std::runtime_error);
  EXPECT_THAT(Measure([] {}), LeaksNothing());
}

TEST_F(Matcher, WhatCannotBeMeasuredFails) {
  const vramtrace::Fold outer;
  EXPECT_NONFATAL_FAILURE(Measure([] {}), "already in a fold");
}

}  // namespace
