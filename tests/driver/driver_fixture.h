// Cases that use only the driver's API, and so run on the stand-in and on a real card alike.
#pragma once

#include <cuda.h>
#include <gtest/gtest.h>

#include "tests/driver/snapshots.h"

#define ASSERT_CU(call) ASSERT_EQ(call, CUDA_SUCCESS)

namespace vramtrace::test {

using format::BlockKind;
using format::PoolKind;

// CUDA 12.2's CU_MEM_LOCATION_TYPE_HOST_NUMA, which older headers lack.
inline const CUmemLocation kHostNode{static_cast<CUmemLocationType>(3), 0};
inline const CUmemLocation kFirstDevice{CU_MEM_LOCATION_TYPE_DEVICE, 0};

// These throw if the driver refuses.
void Check(CUresult result);
int DeviceCount();
CUcontext NewContext(CUdevice device);  // It becomes current.
CUdeviceptr Allocate(size_t size);

// Each case has a new context on device 0, and a stream.
class DriverTest : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  void BeginCapture() const;
  CUgraph EndCapture() const;

  CUcontext context_ = nullptr;
  CUstream stream_ = nullptr;
};

}  // namespace vramtrace::test
