#include "tracker/shim/heap/libtorch_layout.h"

#include <gtest/gtest.h>

#include <string>

#include "tracker/shim/runtime/address.h"

namespace vramtrace::heap {
namespace {

constexpr uintptr_t kBase = 0x7f12'3456'7000;

// An at::MapAllocator. PyTorch's wheels before 2.7 have the std::string that is one pointer.
template <class String>
struct MapAllocator {
  void* vtable = nullptr;
  bool is_closed = false;
  String name = "model.safetensors";
  int flags = 0;
  int64_t size = 1 << 20;
  int descriptor = -1;
  uintptr_t base = kBase;
  uintptr_t next_chunk[3] = {0x41, 0, kBase};
};

template <class String>
class FileMappingTest : public testing::Test {};
using Strings = testing::Types<std::string, const char*>;
TYPED_TEST_SUITE(FileMappingTest, Strings);

TYPED_TEST(FileMappingTest, IsOfAnOpenFileAndNotOfSharedMemory) {
  MapAllocator<TypeParam> allocator;
  const FileMapping mapping = FileMappingOf(AddressOf(&allocator)).value();
  EXPECT_EQ(mapping.block.address, kBase);
  EXPECT_EQ(mapping.block.size, 1U << 20);

  allocator.name = "other";
  EXPECT_NE(FileMappingOf(AddressOf(&allocator)).value().file, mapping.file);

  allocator.flags = 2;
  EXPECT_FALSE(FileMappingOf(AddressOf(&allocator)));
  allocator.flags = 0;
  allocator.is_closed = true;
  EXPECT_FALSE(FileMappingOf(AddressOf(&allocator)));
}

}  // namespace
}  // namespace vramtrace::heap
