#include <unistd.h>

#include <vector>

#include "tests/driver/driver_fixture.h"

namespace vramtrace::test {
namespace {

using Handle = CUmemGenericAllocationHandle;
using testing::IsEmpty;
using testing::SizeIs;

constexpr size_t kPage = 2 * kMiB;

class VirtualMemory : public DriverTest {
 protected:
  void SetUp() override {
    DriverTest::SetUp();
    Check(cuMemAddressReserve(&base_, 4 * kPage, 0, 0, 0));
  }

  static Handle Create(CUmemLocation location = kFirstDevice) {
    const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                         .location = location};
    Handle handle = 0;
    Check(cuMemCreate(&handle, kPage, &properties, 0));
    return handle;
  }

  static std::vector<format::Block> Blocks() {
    std::vector<format::Block> blocks = Now().blocks;
    std::erase_if(blocks, [](const auto& block) { return block.kind != BlockKind::kVirtual; });
    return blocks;
  }

  CUdeviceptr base_ = 0;
};

TEST_F(VirtualMemory, OneBlockMovesWithItsMapping) {
  const Handle handle = Create();
  const format::Block created = Blocks().at(0);
  EXPECT_EQ(created.address >> 63, 1);
  ASSERT_CU(cuMemMap(base_, kPage, 0, handle, 0));
  ASSERT_THAT(BlockAt(base_), IsBlock(BlockKind::kVirtual, kPage));
  EXPECT_EQ(BlockAt(base_)->id, created.id);
  ASSERT_CU(cuMemUnmap(base_, kPage));
  ASSERT_THAT(Blocks(), SizeIs(1));
  EXPECT_EQ(Blocks()[0].address >> 63, 1);
  ASSERT_CU(cuMemRelease(handle));
  EXPECT_THAT(Blocks(), IsEmpty());
}

TEST_F(VirtualMemory, LivesUntilItsLastMappingIsGone) {
  const Handle handle = Create();
  ASSERT_CU(cuMemMap(base_, kPage, 0, handle, 0));
  ASSERT_CU(cuMemMap(base_ + kPage, kPage, 0, handle, 0));
  ASSERT_CU(cuMemRelease(handle));
  EXPECT_THAT(Blocks(), SizeIs(1));
  ASSERT_CU(cuMemUnmap(base_, kPage));
  EXPECT_TRUE(BlockAt(base_ + kPage));
  ASSERT_CU(cuMemUnmap(base_ + kPage, kPage));
  EXPECT_THAT(Blocks(), IsEmpty());
}

TEST_F(VirtualMemory, OneUnmapSpansManyMappings) {
  for (size_t page = 0; page < 4; ++page) {
    const Handle handle = Create();
    ASSERT_CU(cuMemMap(base_ + page * kPage, kPage, 0, handle, 0));
    ASSERT_CU(cuMemRelease(handle));
  }
  ASSERT_CU(cuMemUnmap(base_, 3 * kPage));
  ASSERT_THAT(Blocks(), SizeIs(1));
  EXPECT_EQ(Blocks()[0].address, base_ + 3 * kPage);
  ASSERT_CU(cuMemUnmap(base_ + 3 * kPage, kPage));
}

TEST_F(VirtualMemory, RetainedHandleKeepsIt) {
  const Handle handle = Create();
  Handle retained = 0;
  ASSERT_CU(cuMemMap(base_, kPage, 0, handle, 0));
  ASSERT_CU(cuMemRetainAllocationHandle(&retained, reinterpret_cast<void*>(base_ + 100)));
  ASSERT_CU(cuMemRelease(handle));
  ASSERT_CU(cuMemUnmap(base_, kPage));
  EXPECT_THAT(Blocks(), SizeIs(1));
  ASSERT_CU(cuMemRelease(retained));
  EXPECT_THAT(Blocks(), IsEmpty());
}

TEST_F(VirtualMemory, ImportedMemoryIsNotCounted) {
  constexpr auto kType = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  const CUmemAllocationProp properties{CU_MEM_ALLOCATION_TYPE_PINNED, kType, kFirstDevice};
  Handle handle = 0;
  Handle imported = 0;
  int file = -1;
  ASSERT_CU(cuMemCreate(&handle, kPage, &properties, 0));
  if (cuMemExportToShareableHandle(&file, handle, kType, 0) != CUDA_SUCCESS) {
    Check(cuMemRelease(handle));
    GTEST_SKIP() << "The driver cannot share memory.";
  }
  ASSERT_CU(cuMemImportFromShareableHandle(&imported, reinterpret_cast<void*>(file), kType));
  close(file);
  ASSERT_CU(cuMemMap(base_, kPage, 0, imported, 0));
  EXPECT_THAT(Blocks(), SizeIs(1));
  ASSERT_CU(cuMemUnmap(base_, kPage));
  ASSERT_CU(cuMemRelease(imported));
  EXPECT_THAT(Blocks(), SizeIs(1));
  ASSERT_CU(cuMemRelease(handle));
  EXPECT_THAT(Blocks(), IsEmpty());
}

TEST_F(VirtualMemory, IsOnTheDeviceThatWasAskedFor) {
  if (DeviceCount() < 2) GTEST_SKIP() << "There is one device.";
  const Handle handle = Create({CU_MEM_LOCATION_TYPE_DEVICE, 1});
  EXPECT_EQ(Blocks().at(0).device, 1);
  ASSERT_CU(cuMemRelease(handle));
}

}  // namespace
}  // namespace vramtrace::test
