// What the program keeps in malloc's heap stays as written, and a holder is found in any chunk.
// Nothing here reads a chunk's header, whose layout differs between releases of glibc.
#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <random>
#include <vector>

#include "tests/host/host.h"
#include "tests/support/fake_cuda/host_heap.h"

namespace host {
namespace {

constexpr size_t kPage = 4096;
constexpr size_t kMapThreshold = 128 << 10;
constexpr size_t kMapped = 2 * kMapThreshold;

// The pointers are volatile so that the compiler cannot fold a check, such as that calloc zeroes.
struct Allocator {
  void* (*volatile malloc)(size_t);
  void* (*volatile calloc)(size_t, size_t);
  void* (*volatile realloc)(void*, size_t);
};
const Allocator kFromProgram = {std::malloc, std::calloc, std::realloc};
const Allocator kFromDriver = {cuFakeMalloc, cuFakeCalloc, cuFakeRealloc};

void Require(bool condition, const char* problem, size_t size) {
  if (condition) return;
  std::fprintf(stderr, "%s, at size %zu\n", problem, size);
  std::_Exit(1);
}

// Chunks of at least `threshold` bytes get a mapping of their own, unless the heap has room.
void MapChunksFrom(size_t threshold) {
  Churn();  // The tracker learns where the driver is at its first block.
  mallopt(M_MMAP_THRESHOLD, static_cast<int>(threshold));
  mallopt(M_TOP_PAD, 0);
  malloc_trim(0);
}

// Every small size, and all those around the ends of pages and around the threshold for a mapping.
std::vector<size_t> Sizes() {
  std::vector<size_t> sizes;
  for (size_t size = 1; size <= 1100; ++size) sizes.push_back(size);
  for (const size_t pages : {1, 2, 3, 4, 5, 32, 33, 64}) {
    for (size_t size = pages * kPage - 48; size <= pages * kPage + 16; ++size)
      sizes.push_back(size);
  }
  return sizes;
}

// A chunk whose every usable byte has a known value. None is zero, so that clearing shows.
class Buffer {
 public:
  Buffer(void* chunk, size_t size) { Adopt(chunk, size); }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() {
    Check(usable_, "a chunk changed while it was in use");
    std::free(data_);
  }

  void Resize(const Allocator& allocator, size_t size) {
    data_ = static_cast<uint8_t*>(allocator.realloc(data_, size));
    Require(data_ != nullptr, "realloc failed", size);
    Check(std::min(usable_, size), "realloc changed the data");
    Adopt(data_, size);
  }

 private:
  void Adopt(void* chunk, size_t size) {
    static unsigned fills = 0;
    data_ = static_cast<uint8_t*>(chunk);
    usable_ = malloc_usable_size(chunk);
    Require(chunk != nullptr && usable_ >= size, "a chunk is too small", size);
    value_ = 1 + fills++ % 255;
    std::memset(data_, value_, usable_);
  }

  void Check(size_t size, const char* problem) const {
    Require(data_[0] == value_ && std::memcmp(data_, data_ + 1, size - 1) == 0, problem, size);
  }

  uint8_t* data_ = nullptr;
  size_t usable_ = 0;
  uint8_t value_ = 0;
};

// A mapped chunk stays mapped however far it is cut down.
void ShrinkAndGrow(const Allocator& allocator, size_t first_size) {
  MapChunksFrom(kMapThreshold);
  for (const size_t size : Sizes()) {
    Buffer buffer(allocator.malloc(first_size), first_size);
    for (const size_t next : {size, size + 1, size + 24, size + kPage, size, 2 * size})
      buffer.Resize(allocator, next);
  }
}

void CheckCalloc(const Allocator& allocator) {
  for (const size_t threshold : {kMapThreshold, size_t{0}}) {
    MapChunksFrom(threshold);
    for (const size_t size : Sizes()) {
      { const Buffer earlier_use(allocator.malloc(size), size); }
      auto* chunk = static_cast<uint8_t*>(allocator.calloc(size, 1));
      Require(chunk != nullptr, "calloc failed", size);
      Require(chunk[0] == 0 && std::memcmp(chunk, chunk + 1, size - 1) == 0,
              "calloc gave a byte that is not zero", size);
      const Buffer buffer(chunk, size);
    }
  }
}

void* PosixMemalign(size_t alignment, size_t size) noexcept {
  void* chunk = nullptr;
  return posix_memalign(&chunk, alignment, size) == 0 ? chunk : nullptr;
}

// A global points at the chunk, and its word at `offset` is all that points at the kept block.
void KeepInMappedChunk(void* (*allocate)(), size_t offset) {
  static void** volatile chunk;
  MapChunksFrom(kMapThreshold);
  const size_t mappings = mallinfo2().hblks;
  chunk = static_cast<void**>(allocate());
  Require(mallinfo2().hblks == mappings + 1, "the chunk is not mapped", kMapped);
  // The thread takes with it any copy of the address in a register or on the stack.
  const size_t slot = offset / sizeof(void*);
  std::thread(KeepIn, chunk + slot).join();
}

}  // namespace

SCENARIO(realloc_of_mapped_chunks) { ShrinkAndGrow(kFromProgram, kMapped); }
SCENARIO(realloc_of_unmapped_chunks) { ShrinkAndGrow(kFromProgram, 6 * kPage); }
SCENARIO(realloc_of_mapped_chunks_by_the_driver) { ShrinkAndGrow(kFromDriver, kMapped); }
SCENARIO(realloc_of_unmapped_chunks_by_the_driver) { ShrinkAndGrow(kFromDriver, 6 * kPage); }

SCENARIO(calloc_gives_zeros) { CheckCalloc(kFromProgram); }
SCENARIO(calloc_gives_the_driver_zeros) { CheckCalloc(kFromDriver); }

SCENARIO(aligned_chunks) {
  MapChunksFrom(kMapThreshold);
  for (const auto allocate : {PosixMemalign, std::aligned_alloc, memalign}) {
    for (size_t alignment = 16; alignment <= 16 * kPage; alignment *= 2) {
      for (const size_t least : {size_t{1}, size_t{500}, kPage, 5 * kPage, kMapped}) {
        const size_t size = (least + alignment - 1) / alignment * alignment;
        const Buffer neighbour(kFromProgram.malloc(least), least);
        void* volatile chunk = allocate(alignment, size);
        Require(reinterpret_cast<uintptr_t>(chunk) % alignment == 0, "misaligned chunk", size);
        Buffer buffer(chunk, size);
        for (const size_t next : {size + kPage, kPage - 20, 2 * kPage})
          buffer.Resize(kFromProgram, next);
      }
    }
  }
}

SCENARIO(usable_bytes_outlast_other_calls_and_snapshots) {
  MapChunksFrom(kMapThreshold);
  const std::vector<size_t> sizes = Sizes();
  std::vector<std::optional<Buffer>> buffers(256);
  std::mt19937 random(1);
  for (int round = 1; round <= 10'000; ++round) {
    std::optional<Buffer>& buffer = buffers[random() % buffers.size()];
    const Allocator& allocator = random() % 4 == 0 ? kFromDriver : kFromProgram;
    const size_t size = sizes[random() % sizes.size()];
    if (buffer && random() % 2 == 0) {
      buffer->Resize(allocator, size);
    } else {
      buffer.emplace(allocator.malloc(size), size);
    }
    if (round % 2500 == 0) Snapshot();
  }
}

SCENARIO(held_in_a_mapped_chunk) {
  KeepInMappedChunk([] { return std::malloc(kMapped); }, kMapped / 2);
}

// The size leaves no slack in the mapping.
SCENARIO(held_at_the_end_of_a_mapped_chunk) {
  KeepInMappedChunk([] { return std::malloc(kMapped - 24); }, kMapped - 32);
}

SCENARIO(held_in_a_mapped_chunk_that_grew) {
  KeepInMappedChunk([] { return kFromProgram.realloc(std::malloc(kMapped), 4 * kMapped); },
                    3 * kMapped);
}

SCENARIO(held_in_an_aligned_mapped_chunk) {
  KeepInMappedChunk([] { return PosixMemalign(64, kMapped); }, kMapped / 2);
}

// Nothing points to the chunk's start.
SCENARIO(held_in_the_middle_of_a_mapped_chunk) {
  const auto allocate = []() -> void* {
    auto* start = static_cast<char*>(std::malloc(kMapped));
    return start + kMapped / 4;
  };
  KeepInMappedChunk(allocate, 64);
}

SCENARIO(held_in_the_programs_own_mapping) {
  static void** volatile pool;
  pool = static_cast<void**>(
      mmap(nullptr, kMapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  std::thread(KeepIn, pool + 1000).join();
}

// Its one slot in use comes after more of other data than could be sampled.
SCENARIO(held_in_a_sparse_vector_beside_much_data) {
  static auto& data = *new std::vector<std::vector<float>>;
  static std::vector<void*>& slots = *new std::vector<void*>(1'000'000);
  while (data.size() < 140) data.emplace_back(1 << 20, 0.5F);
  std::thread(KeepIn, &slots[7001]).join();
}

SCENARIO(held_in_a_page_aligned_mapped_chunk) {
  KeepInMappedChunk([] { return std::aligned_alloc(kPage, kMapped); }, kMapped / 2);
}

}  // namespace host
