#include "tracker/shim/runtime/private_heap.h"

#include <sys/mman.h>

#include <array>
#include <bit>
#include <cstddef>
#include <new>

#include "tracker/shim/runtime/address.h"
#include "tracker/shim/runtime/mutex.h"
#include "tracker/shim/runtime/room_watch.h"

namespace vramtrace {
namespace {

// Pieces of one size are cut from an aligned slab, which starts with their size. A large piece is
// a slab of its own.
constexpr size_t kSlabBytes = 256 << 10;
constexpr size_t kHeaderBytes = 64;
constexpr size_t kFineLimit = 256;  // Sizes up to here go in steps of 16, and then by doubling.
constexpr size_t kLargestPiece = 32 << 10;
constexpr size_t kHugeBytes = 4 << 20;

struct SizeClass {
  Mutex mutex;
  void* free_list ABSL_GUARDED_BY(mutex) = nullptr;
  char* next ABSL_GUARDED_BY(mutex) = nullptr;
  char* end ABSL_GUARDED_BY(mutex) = nullptr;
};

constinit std::array<SizeClass, 32> classes;

SizeClass& ClassOf(size_t piece) {
  return classes[piece <= kFineLimit ? piece / 16 : 8 + std::bit_width(piece)];
}

size_t SlabBytesFor(size_t piece) {
  return piece <= kLargestPiece ? kSlabBytes : RoundUpToPage(piece + kHeaderBytes);
}

char* MapSlab(size_t piece) {
  const size_t bytes = SlabBytesFor(piece);
  if (bytes + kSlabBytes < piece) throw std::bad_alloc();
  RoomWatch::Admit(bytes);
  void* mapped =
      mmap(nullptr, bytes + kSlabBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  const size_t before = (0 - reinterpret_cast<size_t>(mapped)) % kSlabBytes;
  char* slab = static_cast<char*>(mapped) + before;
  if (before != 0) munmap(mapped, before);
  munmap(slab + bytes, kSlabBytes - before);
  // This also keeps the kernel from merging it with a mapping of the program's, which is searched.
  madvise(slab, bytes, MADV_DONTDUMP);
  if (bytes >= kHugeBytes) madvise(slab, bytes, MADV_HUGEPAGE);
  *reinterpret_cast<size_t*>(slab) = piece;
  return slab;
}

}  // namespace

void* AllocatePrivate(size_t size) {
  if (size > kLargestPiece) return MapSlab(size) + kHeaderBytes;
  const size_t piece = size > kFineLimit ? std::bit_ceil(size) : size == 0 ? 16 : (size + 15) & ~15;
  SizeClass& size_class = ClassOf(piece);
  const MutexLock lock(size_class.mutex);
  if (void* reused = size_class.free_list) {
    size_class.free_list = *static_cast<void**>(reused);
    return reused;
  }
  if (static_cast<size_t>(size_class.end - size_class.next) < piece) {
    char* slab = MapSlab(piece);
    size_class.next = slab + kHeaderBytes;
    size_class.end = slab + kSlabBytes;
  }
  size_class.next += piece;
  return size_class.next - piece;
}

void FreePrivate(void* pointer) try {
  if (pointer == nullptr) return;
  auto* slab = reinterpret_cast<size_t*>(reinterpret_cast<size_t>(pointer) & ~(kSlabBytes - 1));
  if (*slab > kLargestPiece) {
    munmap(slab, SlabBytesFor(*slab));
    return;
  }
  SizeClass& size_class = ClassOf(*slab);
  const MutexLock lock(size_class.mutex);
  *static_cast<void**>(pointer) = size_class.free_list;
  size_class.free_list = pointer;
} catch (const std::exception&) {  // Its class's lock was abandoned, so the piece is lost.
}

void RestartPrivateHeap() {
  for (SizeClass& size_class : classes) new (&size_class) SizeClass;
}

}  // namespace vramtrace
