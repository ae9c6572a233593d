#include "tests/driver/driver_fixture.h"

#include <iostream>
#include <stdexcept>
#include <string>

namespace vramtrace::test {

void Check(CUresult result) {
  if (result != CUDA_SUCCESS) throw std::runtime_error("CUDA error " + std::to_string(result));
}

int DeviceCount() {
  int count = 0;
  Check(cuDeviceGetCount(&count));
  return count;
}

CUcontext NewContext(CUdevice device) {
  CUcontext context = nullptr;
#if CUDA_VERSION >= 13000
  Check(cuCtxCreate(&context, nullptr, 0, device));
#else
  Check(cuCtxCreate(&context, 0, device));
#endif
  return context;
}

CUdeviceptr Allocate(size_t size) {
  CUdeviceptr address = 0;
  Check(cuMemAlloc(&address, size));
  return address;
}

void DriverTest::SetUp() {
  context_ = NewContext(0);
  Check(cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING));
}

void DriverTest::TearDown() {
  if (context_ != nullptr) Check(cuCtxDestroy(context_));
}

// Relaxed, as LibTorch is while it makes a segment.
void DriverTest::BeginCapture() const {
  Check(cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_RELAXED));
}

CUgraph DriverTest::EndCapture() const {
  CUgraph graph = nullptr;
  Check(cuStreamEndCapture(stream_, &graph));
  return graph;
}

}  // namespace vramtrace::test

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  if (cuInit(0) != CUDA_SUCCESS || vramtrace::test::DeviceCount() == 0) {
    std::cout << "Skipped: there is no GPU.\n";
    return vramtrace::test::kSkipped;
  }
  return RUN_ALL_TESTS();
}
