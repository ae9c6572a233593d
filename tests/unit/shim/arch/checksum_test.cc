// The shim writes checksums with the processor's instruction, and readers check them with a table.
#include <gtest/gtest.h>

#include <random>
#include <string>

#include "tracker/common/format/chunk.h"
#include "tracker/shim/arch/cpu.h"

namespace vramtrace {
namespace {

TEST(Checksum, BothGiveTheCheckValueOfCrc32c) {
  EXPECT_EQ(format::Checksum("123456789"), 0xe3069283);
  EXPECT_EQ(arch::Checksum("123456789", 0), 0xe3069283);
}

TEST(Checksum, BothAgreeAtEveryLengthAndAlignmentAndContinueEachOther) {
  std::mt19937 random(1);
  std::string bytes(300, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  for (size_t begin = 0; begin < 8; ++begin) {
    const std::string_view all = std::string_view(bytes).substr(begin);
    for (size_t size = 0; size <= all.size(); ++size) {
      const uint32_t head = arch::Checksum(all.substr(0, size), 0);
      ASSERT_EQ(format::Checksum(all.substr(0, size)), head);
      ASSERT_EQ(format::Checksum(all.substr(size), head), arch::Checksum(all, 0));
    }
  }
}

}  // namespace
}  // namespace vramtrace
