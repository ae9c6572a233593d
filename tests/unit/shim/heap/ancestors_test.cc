#include "tracker/shim/heap/ancestors.h"

#include <gtest/gtest.h>

#include <array>
#include <memory>
#include <random>

namespace vramtrace::heap {
namespace {

// As malloc lays one out: the last word is the next chunk's header.
struct alignas(16) Chunk {
  std::array<uintptr_t, 3> pointers;
  uintptr_t header;
};

constexpr uintptr_t kBlock = 0x7000'0000'0000;

std::vector<bool> Leading(std::vector<Chunk>& chunks) {
  const auto heap = std::make_unique<HeapMap>();
  for (Chunk& chunk : chunks)
    heap->AddChunk({AddressOf(&chunk), AddressOf(&chunk.header)}, HeapMap::Kind::kChunk);
  heap->Set(AddressOf(chunks.data() + chunks.size()), {HeapMap::Kind::kOpaque});
  RawGraph graph;
  graph.Add(RawNode{.address = kBlock, .size = 512, .kind = format::NodeKind::kBlock});
  graph.block_count = graph.target_count = 1;
  const auto finder = std::make_unique<PointerFinder>(MemoryMap(), *heap, graph);
  EXPECT_TRUE(MarkAncestors(*heap, true, nullptr, *finder));
  std::vector<bool> leading;
  for (Chunk& chunk : chunks) {
    const HeapMap::State state = heap->At(AddressOf(&chunk)).state;
    EXPECT_GE(state, HeapMap::State::kDeadEnd);
    leading.push_back(state == HeapMap::State::kAncestor);
  }
  return leading;
}

std::vector<bool> LeadingByRepetition(const std::vector<Chunk>& chunks) {
  std::vector<bool> leading(chunks.size());
  for (size_t round = 0; round < chunks.size(); ++round) {
    for (size_t i = 0; i < chunks.size(); ++i) {
      for (const uintptr_t word : chunks[i].pointers) {
        const size_t target = (word - AddressOf(chunks.data())) / sizeof(Chunk);
        if (word == kBlock || (word != 0 && leading[target])) leading[i] = true;
      }
    }
  }
  return leading;
}

TEST(Ancestors, AreJustWhatReachesABlockInRandomGraphsWithCycles) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    std::vector<Chunk> chunks(2 + random() % 60);
    const unsigned density = 20 + random() % 60;
    for (Chunk& chunk : chunks) {
      for (uintptr_t& word : chunk.pointers) {
        if (random() % 100 < density)
          word = AddressOf(&chunks[random() % chunks.size()].pointers[random() % 3]);
        if (random() % 100 == 0) word = kBlock;
      }
    }
    ASSERT_EQ(Leading(chunks), LeadingByRepetition(chunks)) << "seed " << seed;
  }
}

TEST(Ancestors, ALongListNeedsNoStack) {
  std::vector<Chunk> chunks(100'000);
  for (size_t i = 1; i < chunks.size(); ++i) {
    chunks[i - 1].pointers[0] = AddressOf(&chunks[i]);
    chunks[i].pointers[1] = AddressOf(&chunks[i - 1]);
  }
  EXPECT_EQ(Leading(chunks), std::vector<bool>(chunks.size(), false));
  chunks.back().pointers[0] = kBlock;
  EXPECT_EQ(Leading(chunks), std::vector<bool>(chunks.size(), true));
}

}  // namespace
}  // namespace vramtrace::heap
