#include "tracker/shim/heap/glibc_heap.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <malloc.h>
#include <unistd.h>

#include <cstring>
#include <memory>

#include "tracker/shim/heap/malloc_facts.h"
#include "tracker/shim/runtime/address.h"

namespace vramtrace::heap {
namespace {

class GlibcHeapTest : public testing::Test {
 protected:
  GlibcHeapTest() {
    is_glibc_heap = true;
    probe_chunks = {Allocate(16, 40), Allocate(16, 1 << 20), Allocate(4096, 1 << 20)};
  }

  // It is never freed.
  static Range Allocate(size_t alignment, size_t size) {
    void* chunk = memalign(alignment, size);
    std::memset(chunk, 0, size);
    return {AddressOf(chunk), AddressOf(chunk) + malloc_usable_size(chunk)};
  }

  const char* Map() {
    StillProcess process{stack::CurrentModules()};
    process.threads = ReadThreads(*process.modules, gettid(), {});
    return MapGlibcHeap(process, MemoryMap(), {}, *heap);
  }

  const std::unique_ptr<HeapMap> heap = std::make_unique<HeapMap>();
};

TEST_F(GlibcHeapTest, FindsEachChunkFromAnyOfItsWords) {
  std::vector<Range> chunks;
  for (const size_t size : {8, 100, 2000, 2100, 70'000, 3'000'000})
    for (const size_t alignment : {16, 64, 1 << 16}) chunks.push_back(Allocate(alignment, size));
  ASSERT_STREQ(Map(), nullptr);
  for (const Range& chunk : chunks) {
    EXPECT_EQ(heap->ChunkAround(chunk.begin), chunk.begin);
    EXPECT_EQ(heap->ChunkAround((chunk.begin + chunk.end) / 2), chunk.begin);
    EXPECT_EQ(heap->ChunkAround(chunk.end - 8), chunk.begin);
    EXPECT_EQ(heap->RangeOf(chunk.begin).end, chunk.end);
  }
}

TEST_F(GlibcHeapTest, LeavesOutFreedChunksAndTheDriversOwn) {
  // More than a thread's cache takes. Nothing else in this test asks for such a size.
  std::vector<Range> chunks(20);
  for (Range& chunk : chunks) chunk = Allocate(16, 900);
  driver_chunks.Add(chunks[0].begin);
  for (size_t i = 2; i < chunks.size(); i += 2) std::free(reinterpret_cast<void*>(chunks[i].begin));
  ASSERT_STREQ(Map(), nullptr);
  EXPECT_EQ(heap->ChunkAround(chunks[0].begin), 0U);
  EXPECT_EQ(heap->ChunkAround(chunks[1].begin), chunks[1].begin);
  for (size_t i = 2; i < 16; i += 2) EXPECT_EQ(heap->ChunkAround(chunks[i].begin), 0U);
}

TEST_F(GlibcHeapTest, TrustsNothingIfGlibcGivesAChunkAnotherSize) {
  probe_chunks[1].end += 16;
  EXPECT_THAT(Map(), testing::HasSubstr("unknown way"));
}

}  // namespace
}  // namespace vramtrace::heap
