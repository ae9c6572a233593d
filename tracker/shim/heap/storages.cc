#include "tracker/shim/heap/storages.h"

#include <algorithm>
#include <cstring>

#include "tracker/shim/heap/glibc_heap.h"
#include "tracker/shim/heap/libtorch_layout.h"
#include "tracker/shim/heap/malloc_facts.h"
#include "tracker/shim/runtime/safe_read.h"

namespace vramtrace::heap {
namespace {

// A StorageImpl, from kStorageData on.
struct Storage {
  uintptr_t data;
  uintptr_t deleter;
  uintptr_t context;
  int8_t device_type;
  int8_t device_index;
  uint64_t bytes;
};

// NumPy's, mapped and pinned memory have other contexts.
bool IsFromCpuAllocator(const Storage& storage, const stack::LoadedModule& c10) {
  return storage.device_type == 0 && storage.data != 0 && storage.context == storage.data &&
         c10.range.Contains(storage.deleter) && storage.bytes != 0;
}

bool IsFromCachingAllocator(const Storage& storage, const stack::LoadedModule* c10_cuda) {
  return storage.device_type == 1 && storage.data != 0 && storage.context == storage.data &&
         c10_cuda != nullptr && c10_cuda->range.Contains(storage.deleter) && storage.bytes != 0;
}

std::optional<FileMapping> MappingOf(const Storage& storage, Rtti& rtti) {
  if (storage.device_type != 0 || storage.context == storage.data) return std::nullopt;
  const DynamicType* type = rtti.TypeOf(SafeWord(storage.context));
  if (type == nullptr || type->name != "N2at12MapAllocatorE") return std::nullopt;
  const std::optional<FileMapping> mapping = FileMappingOf(storage.context);
  return mapping && mapping->block.address == storage.data ? mapping : std::nullopt;
}

std::vector<Range> WhereObjectsAre(const MemoryMap& memory) {
  if (is_glibc_heap) return ArenasIn(memory);
  std::vector<Range> ranges;
  for (const Mapping& mapping : memory.mappings()) {
    if (mapping.is_main_heap || (mapping.is_anonymous && !mapping.is_main_stack))
      ranges.push_back(mapping.range);
  }
  return ranges;
}

// A live object's strong and weak counts, of which the weak is at least 1. Its top bit is a flag.
bool MayBeCounts(uint64_t word) {
  constexpr uint32_t kHighestStrong = 1 << 24;
  constexpr uint32_t kHighestWeak = 1 << 12;
  const auto strong = static_cast<uint32_t>(word);
  const auto weak = static_cast<uint32_t>(word >> 32) & INT32_MAX;
  return strong != 0 && strong <= kHighestStrong && weak != 0 && weak <= kHighestWeak;
}

// A StorageImpl is known by its vtable, and a freed one by its count of zero. So no chunk needs to
// be walked, and no thread to wait. The vtable is a weak symbol, so it may be any module's.
std::vector<uintptr_t> ScanForStorages(const MemoryMap& memory, const stack::ModuleList& modules,
                                       Rtti& rtti) {
  constexpr size_t kDeleterWord = (kStorageData + offsetof(Storage, deleter)) / 8;
  constexpr size_t kWordsAtOnce = 32 << 10;
  std::vector<uintptr_t> found;
  std::vector<uint64_t> words(kWordsAtOnce);
  const Range own = {AddressOf(words.data()), AddressOf(words.data() + words.size())};
  UsedPages pages;
  for (const Range range : WhereObjectsAre(memory)) {
    for (uintptr_t at = range.begin; (at = pages.FirstUsed({at, range.end})) < range.end;) {
      const size_t bytes = SafeRead(at, words.data(), std::min(range.end - at, kWordsAtOnce * 8));
      for (size_t i = 0; i + 1 < bytes / 8; i += 2) {
        // A new type takes dozens of system calls to read, and each of LibTorch's kernels has one.
        if (!MayBeCounts(words[i + 1]) ||
            (i + kDeleterWord < bytes / 8 && modules.Find(words[i + kDeleterWord]) == nullptr))
          continue;
        const DynamicType* type = rtti.TypeOf(words[i]);
        if (type != nullptr && type->node_class == format::NodeClass::kStorage &&
            !own.Contains(at + i * 8))
          found.push_back(at + i * 8);
      }
      at += std::max(bytes, arch::kPageBytes);
    }
  }
  explicit_bzero(words.data(), words.size() * 8);  // Or the next scan might find these copies.
  return found;
}

// The allocator must confirm the size, in case a version of LibTorch has moved the field.
bool HasRoomFor(const Storage& storage) {
  return is_glibc_heap ? storage.bytes <= BytesOfChunk(storage.data)
                       : SafeLoad<char>(storage.data + storage.bytes - 1).has_value();
}

}  // namespace

bool FoundStorage::IsLive() const {
  return SafeLoad<uint32_t>(storage + sizeof(void*)).value_or(0) != 0 &&
         SafeWord(storage + kStorageData) == block.address;
}

std::vector<FoundStorage> FindStorages() {
  constexpr uint64_t kCardRounding = 512;
  const std::shared_ptr<const stack::ModuleList> modules = stack::CurrentModules();
  const stack::LoadedModule* c10 = modules->FindByPrefix("libc10.so");
  if (c10 == nullptr) return {};
  const stack::LoadedModule* c10_cuda = modules->FindByPrefix("libc10_cuda.so");
  Rtti rtti(*modules);
  std::vector<FoundStorage> found;
  for (const uintptr_t at : ScanForStorages(MemoryMap(), *modules, rtti)) {
    const std::optional<Storage> storage = SafeLoad<Storage>(at + kStorageData);
    if (!storage) continue;
    if (const std::optional<FileMapping> mapping = MappingOf(*storage, rtti)) {
      found.push_back({at, mapping->block, mapping->file});
    } else if (IsFromCachingAllocator(*storage, c10_cuda)) {
      const uint64_t size = (storage->bytes + kCardRounding - 1) / kCardRounding * kCardRounding;
      found.push_back(
          {at, {.address = storage->data, .size = size, .device = storage->device_index}});
    } else if (IsFromCpuAllocator(*storage, *c10) && HasRoomFor(*storage)) {
      found.push_back(
          {at, {.address = storage->data, .size = storage->bytes, .device = format::kCpu}});
    }
  }
  return found;
}

}  // namespace vramtrace::heap
