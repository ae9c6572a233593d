#include <gtest/gtest.h>
#include <sys/mman.h>

#include <map>
#include <random>

#include "tracker/common/base/size.h"
#include "tracker/shim/runtime/safe_read.h"
#include "tracker/shim/runtime/word_map.h"

namespace vramtrace {
namespace {

TEST(Size, ReadsWhatPeopleType) {
  EXPECT_EQ(ParseSize("512MiB"), 512U << 20);
  EXPECT_EQ(ParseSize("16 GB"), uint64_t{16} << 30);
  EXPECT_EQ(ParseSize("1.5g"), 3U << 29);
  EXPECT_EQ(ParseSize(" 1048576 "), 1U << 20);
  EXPECT_EQ(ParseSize("2Ki"), 2048U);
  EXPECT_EQ(ParseSize("0b"), 0U);
}

TEST(Size, RefusesTheRest) {
  for (const char* text :
       {"", "MiB", "-1", "1,5g", "1e3", "12 parsecs", "1 GBs", "inf", "9999999999t"}) {
    EXPECT_EQ(ParseSize(text), std::nullopt) << text;
  }
}

TEST(Size, WritesTheLargestUnitThatFits) {
  EXPECT_EQ(FormatSize(1023), "1023 B");
  EXPECT_EQ(FormatSize(-(8 << 20)), "-8.0 MiB");
  EXPECT_EQ(FormatSize((1 << 20) - 1), "1.0 MiB");
}

TEST(SafeRead, StopsAtAPageThatIsGone) {
  auto* pages = static_cast<char*>(
      mmap(nullptr, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  munmap(pages + 4096, 4096);
  pages[4095] = 'x';
  char bytes[2] = {};
  EXPECT_EQ(SafeRead(AddressOf(pages + 4095), bytes, 2), 1U);
  EXPECT_EQ(bytes[0], 'x');
  EXPECT_EQ(SafeLoad<int>(8), std::nullopt);
  EXPECT_EQ(SafeString(AddressOf(pages + 4095), 100), "");
}

TEST(WordMap, AgreesWithAStandardMap) {
  std::mt19937 chance(1);
  WordMap<int> map;
  std::map<uint64_t, int> expected;
  for (int step = 0; step < 20000; ++step) {
    const uint64_t key = (1 + chance() % 600) * 512;
    if (chance() % 2 == 0) {
      ASSERT_EQ(map.Insert(key, step), expected.try_emplace(key, step).second);
    } else {
      const int* found = map.Find(key);
      ASSERT_EQ(found != nullptr ? *found : -1, expected.contains(key) ? expected[key] : -1);
      map.Erase(key);
      expected.erase(key);
    }
    ASSERT_EQ(map.size(), expected.size());
  }
}

}  // namespace
}  // namespace vramtrace
