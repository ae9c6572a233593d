// Keeps the program's heap fit to be searched for holders. Small chunks are cleared as they are
// handed out, so that an earlier use leaves no pointers in them. Clearing them as they are freed
// would break a program that reads freed memory and gets away with it.
#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <malloc.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <utility>

#include "hooks/loader/search.h"
#include "hooks/malloc/late.h"
#include "hooks/malloc/refusal.h"
#include "hooks/malloc/spare_chunks.h"
#include "tracker/base/guard.h"
#include "tracker/base/safe_read.h"
#include "tracker/snapshot/heap_marks.h"
#include "tracker/stack/modules.h"

namespace vramtrace::snapshot {
namespace {

// Aligned chunks are mostly tensors, which hold no pointers and are about to be written.
constexpr size_t kLargestAlignedCleared = 512;

struct Allocator {
  void* (*malloc)(size_t);
  void* (*calloc)(size_t, size_t);
  void* (*realloc)(void*, size_t);
  void (*free)(void*);
  void* (*memalign)(size_t, size_t);
  void* (*aligned_alloc)(size_t, size_t);
  int (*posix_memalign)(void**, size_t, size_t);
};

enum class Mode { kUnresolved, kProbing, kGlibc, kForeign };

constinit Allocator next = {};
constinit std::atomic<Mode> mode = Mode::kUnresolved;

// Where the CUDA libraries are. Most callers are ruled out by one load from `is_near_library`.
struct LibraryRange {
  std::atomic<uintptr_t> begin;
  std::atomic<uintptr_t> size;
};
constexpr int kRegionBits = 20;
constinit std::array<LibraryRange, 48> libraries = {};
constinit std::array<std::atomic<bool>, 1 << 15> is_near_library = {};

[[gnu::noinline]] bool IsInLibrary(uintptr_t address) {
  for (const LibraryRange& range : libraries) {
    const uintptr_t size = range.size.load(std::memory_order_relaxed);
    if (size == 0) return false;
    if (address - range.begin.load(std::memory_order_relaxed) < size) return true;
  }
  return false;
}

uint64_t* Words(void* chunk) { return static_cast<uint64_t*>(chunk); }
size_t Usable(void* chunk) { return UsableBytes(Words(chunk)[-1]); }
uint64_t& LastWord(void* chunk) { return Words(chunk)[Usable(chunk) / 8 - 1]; }

template <class Function>
bool FindNext(Function*& function, const char* name) {
  void* address = dlsym(RTLD_NEXT, name);
  if (address == nullptr) {  // The shim comes after libc, so only its own calls arrive here.
    dlerror();
    address = dlsym(RTLD_DEFAULT, name);
  }
  function = reinterpret_cast<Function*>(address);
  Dl_info found{};
  Dl_info libc{};
  return dladdr(address, &found) != 0 &&
         dladdr(reinterpret_cast<void*>(gnu_get_libc_version), &libc) != 0 &&
         found.dli_fbase == libc.dli_fbase;
}

// Whether the program's calls come here. The shim's own always do, even behind another allocator.
bool IsFirstInLine() {
  mode = Mode::kProbing;
  char* (*volatile copy)(const char*) = strdup;
  copy("");  // Its one byte stays allocated, since whose free it needs is not known.
  return mode != Mode::kProbing;
}

// A chunk gets the key only if the thread's cache has room for it, and loses it as it is taken out.
void LearnCacheKey() {
  std::array<void*, 4> held = {};
  for (void*& chunk : held) {
    void* probe = next.malloc(16);
    if (probe == nullptr) break;
    if ((Words(probe)[-1] & kIsMapped) != 0) {  // It could not be read once it was freed.
      chunk = probe;
      break;
    }
    Words(probe)[1] = 0;
    next.free(probe);
    const uint64_t key = Words(probe)[1];
    chunk = next.malloc(16);
    if (key == 0 || chunk != probe || Words(chunk)[1] != 0) continue;
    thread_cache_key = key;
    break;
  }
  for (void* chunk : held) next.free(chunk);
}

// A thread gets its spares after this many calls, and gives them back as it ends. So one that only
// allocates in its last destructors, when nothing would give them back, gets none.
constexpr uint16_t kCallsBeforeSpares = 1000;
constinit thread_local uint16_t calls_without_spares = 0;
constinit thread_local SpareChunks* spares = nullptr;
constinit std::optional<pthread_key_t> spares_key;

void GiveBackSpares(void* /*value*/) {
  SpareChunks* own = std::exchange(spares, nullptr);
  if (own == nullptr) return;
  own->GiveAll(next.free);
  next.free(own);
}

void CountCallWithoutSpares() {
  if (calls_without_spares == kCallsBeforeSpares) return;
  if (++calls_without_spares == kCallsBeforeSpares && spares_key &&
      pthread_setspecific(*spares_key, &spares) == 0) {
    spares = static_cast<SpareChunks*>(next.calloc(1, sizeof(SpareChunks)));
  }
}

Mode UseGlibc() {
  LearnCacheKey();
  // Where glibc's own cache is off, someone wants each call to reach the heap.
  if (pthread_key_t key; thread_cache_key != 1 && pthread_key_create(&key, GiveBackSpares) == 0)
    spares_key = key;
  is_heap_marked = true;
  return mode = Mode::kGlibc;
}

// The first call comes before the process has a second thread, since starting one allocates.
[[gnu::noinline]] Mode Resolve() {
  const bool found[] = {FindNext(next.malloc, "malloc"),
                        FindNext(next.calloc, "calloc"),
                        FindNext(next.realloc, "realloc"),
                        FindNext(next.free, "free"),
                        FindNext(next.memalign, "memalign"),
                        FindNext(next.aligned_alloc, "aligned_alloc"),
                        FindNext(next.posix_memalign, "posix_memalign")};
  if (std::count(std::begin(found), std::end(found), false) != 0 || !IsFirstInLine()) {
    return mode = Mode::kForeign;
  }
  return UseGlibc();
}

// Returns whether chunks have glibc's layout. tcmalloc's and jemalloc's are left as they are.
bool Enter() {
  HeapPause::WaitIfPaused();
  const Mode known = mode.load(std::memory_order_acquire);
  if (known == Mode::kGlibc) [[likely]]
    return true;
  if (known == Mode::kProbing) mode = Mode::kForeign;
  return known == Mode::kUnresolved && Resolve() == Mode::kGlibc;
}

bool IsNearLibrary(const void* caller) {
  const size_t region = (AddressOf(caller) >> kRegionBits) % is_near_library.size();
  return is_near_library[region].load(std::memory_order_relaxed);
}

// The room to add for the driver's mark.
size_t MarkBytes(const void* caller, size_t size) {
  const bool is_driver = IsNearLibrary(caller) && IsInLibrary(AddressOf(caller));
  return is_driver && size != 0 && size < PTRDIFF_MAX ? 8 : 0;
}

void* Mark(void* chunk, size_t mark_bytes) {
  if (mark_bytes != 0 && chunk != nullptr) LastWord(chunk) = DriverMark(AddressOf(chunk));
  return chunk;
}

// Usable sizes are at least 24, and these are too small to be worth a call.
[[gnu::always_inline]] inline void ClearSmall(void* chunk, size_t size) {
  char* const begin = static_cast<char*>(chunk);
  char* const end = begin + size;
  std::memset(begin, 0, 16);
  std::memset(end - 16, 0, 16);
  for (char* at = begin + 16; at < end - 16; at += 32) {
    std::memset(at, 0, 16);
    std::memset(std::min(at + 16, end - 16), 0, 16);
    asm("");  // Or the compiler would make the loop a call again.
  }
}

[[gnu::always_inline]] inline void* Clear(void* chunk, size_t limit = kLargestCleared) {
  if (chunk == nullptr) return chunk;
  const size_t size = Usable(chunk);
  if (size <= SpareChunks::kLargestRequest) [[likely]] {
    ClearSmall(chunk, size);
  } else if (size <= limit) {
    std::memset(chunk, 0, size);
  } else if ((Words(chunk)[-1] & kIsMapped) == 0) {
    Words(chunk)[0] = Words(chunk)[1] = LastWord(chunk) = 0;
  }
  return chunk;
}

[[gnu::noinline, gnu::hot]] void* Allocate(size_t size, const void* caller) {
  if (!Enter()) return next.malloc(size);
  CountCallWithoutSpares();
  const size_t mark = MarkBytes(caller, size);
  if (mark == 0) [[likely]]
    return Clear(next.malloc(size));
  // The driver's chunks are never scanned, so only what says that they are free is cleared.
  void* chunk = spares != nullptr && size + mark <= SpareChunks::kLargestRequest
                    ? spares->Take(SpareChunks::ChunkBytesFor(size + mark))
                    : nullptr;
  if (chunk == nullptr) return Mark(next.malloc(size + mark), mark);
  Words(chunk)[0] = Words(chunk)[1] = 0;
  return Mark(chunk, mark);
}

[[gnu::noinline, gnu::hot]] void Release(void* chunk) {
  if (Enter()) {
    // glibc must still notice a second free, so it gets the first one now, and its key stays.
    const uint64_t mark = FreeMark(AddressOf(chunk));
    if (Words(chunk)[1] == mark && spares != nullptr) spares->GiveAll(next.free);
    if (Words(chunk)[1] != thread_cache_key.load(std::memory_order_relaxed)) Words(chunk)[1] = mark;
  }
  next.free(chunk);
}

[[gnu::constructor(103)]] void WatchForDriver() {
  stack::ObserveModules([](const stack::ModuleList& modules) {
    for (LibraryRange& range : libraries) {
      const stack::LoadedModule* now = modules.Find(range.begin);
      if (range.size != 0 && (now == nullptr || !IsCudaLibrary(now->name())))
        range.size = 1;  // Unloaded.
    }
    for (const stack::LoadedModule& module : modules.modules) {
      if (!IsCudaLibrary(module.name())) continue;
      // A library keeps its place, so that a new one never hides the others from a reader.
      const auto known =
          std::find_if(libraries.begin(), libraries.end() - 1, [&](const LibraryRange& range) {
            return range.size == 0 || range.begin == module.range.begin;
          });
      if (known == libraries.end() - 1) return;
      known->begin = module.range.begin;
      known->size = module.range.end - module.range.begin;
      for (size_t region = module.range.begin >> kRegionBits;
           region <= module.range.end >> kRegionBits; ++region) {
        is_near_library[region % is_near_library.size()] = true;
      }
    }
  });
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

// AddressSanitizer would refuse to start behind a preload, although every call is passed on to it.
const char* __asan_default_options() { return "verify_asan_link_order=0"; }

[[gnu::hot]] void* malloc(size_t size) noexcept {
  const void* caller = __builtin_return_address(0);
  if (size <= SpareChunks::kLargestRequest && spares != nullptr && !HeapPause::IsPaused() &&
      !IsNearLibrary(caller)) [[likely]] {
    const size_t bytes = SpareChunks::ChunkBytesFor(size);
    if (void* chunk = spares->Take(bytes)) [[likely]] {
      ClearSmall(chunk, UsableBytes(bytes));
      return chunk;
    }
  }
  return Allocate(size, caller);
}

void* calloc(size_t count, size_t size) noexcept {
  size_t total = 0;
  if (!Enter() || __builtin_mul_overflow(count, size, &total)) return next.calloc(count, size);
  const size_t mark = MarkBytes(__builtin_return_address(0), total);
  return Mark(next.calloc(1, total + mark), mark);
}

void* realloc(void* chunk, size_t size) noexcept {
  if (!Enter()) return next.realloc(chunk, size);
  const size_t mark = MarkBytes(__builtin_return_address(0), size);
  if (chunk == nullptr) return Mark(Clear(next.malloc(size + mark)), mark);
  const size_t kept = Usable(chunk);
  void* moved = next.realloc(chunk, size + mark);
  if (moved != nullptr && Usable(moved) > kept && Usable(moved) <= kLargestCleared) {
    std::memset(static_cast<char*>(moved) + kept, 0, Usable(moved) - kept);
  }
  return Mark(moved, mark);
}

[[gnu::hot]] void free(void* chunk) noexcept {
  if (chunk == nullptr) return;
  if (spares == nullptr || HeapPause::IsPaused() || !spares->Keep(Words(chunk))) Release(chunk);
}

void* memalign(size_t alignment, size_t size) noexcept {
  return Enter() ? Clear(next.memalign(alignment, size)) : next.memalign(alignment, size);
}

void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return Enter() ? Clear(next.aligned_alloc(alignment, size)) : next.aligned_alloc(alignment, size);
}

[[gnu::hot]] int posix_memalign(void** chunk, size_t alignment, size_t size) noexcept {
  if (std::exchange(refuse_next_aligned, false)) [[unlikely]]
    return ENOMEM;
  const bool is_glibc = Enter();
  const int error = next.posix_memalign(chunk, alignment, size);
  if (is_glibc && error == 0) Clear(*chunk, kLargestAlignedCleared);
  return error;
}

}  // extern "C"
#pragma GCC visibility pop

std::vector<loader::Redirect> JoinHeap() {
  Enter();
  const auto redirect = [](const char* name, auto* real, auto* hook) {
    return loader::Redirect{name, reinterpret_cast<void*>(real), reinterpret_cast<void*>(hook)};
  };
  std::vector<loader::Redirect> redirects = {
      redirect("malloc", next.malloc, malloc),
      redirect("calloc", next.calloc, calloc),
      redirect("realloc", next.realloc, realloc),
      redirect("free", next.free, free),
      redirect("memalign", next.memalign, memalign),
      redirect("aligned_alloc", next.aligned_alloc, aligned_alloc),
      redirect("posix_memalign", next.posix_memalign, posix_memalign)};
  bool is_glibc = true;
  loader::WithModulesHeld([&] {
    for (const loader::Redirect& function : redirects) {
      is_glibc &= loader::FindDefinitions(function.name).first == function.real &&
                  loader::FindDefinitions(function.name, "libc.so").first == function.real;
    }
  });
  if (!is_glibc) return {};
  is_heap_old = true;
  malloc_trim(0);  // Empties the fast bins, whose unmarked chunks would look in use.
  UseGlibc();
  return redirects;
}

}  // namespace vramtrace::snapshot
