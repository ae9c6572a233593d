#include "tracker/shim/heap/storages.h"

#include <unistd.h>

#include <array>

#include "tracker/shim/heap/glibc_heap.h"
#include "tracker/shim/heap/heap_pause.h"
#include "tracker/shim/heap/libtorch_layout.h"
#include "tracker/shim/heap/page_reader.h"
#include "tracker/shim/runtime/safe_read.h"

namespace vramtrace::heap {
namespace {

// A StorageImpl, from kStorageData on.
struct Storage {
  uintptr_t data;
  uintptr_t deleter;
  uintptr_t context;
  int8_t device_type;
  uint64_t bytes;
};

// NumPy's, mapped and pinned memory have other contexts.
bool IsFromCpuAllocator(const Storage& storage, const stack::LoadedModule& c10) {
  return storage.device_type == 0 && storage.data != 0 && storage.context == storage.data &&
         c10.range.Contains(storage.deleter) && storage.bytes != 0;
}

std::optional<FileMapping> MappingOf(const Storage& storage, Rtti& rtti) {
  if (storage.device_type != 0 || storage.context == storage.data) return std::nullopt;
  const DynamicType* type = rtti.TypeOf(SafeWord(storage.context));
  if (type == nullptr || type->name != "N2at12MapAllocatorE") return std::nullopt;
  const std::optional<FileMapping> mapping = FileMappingOf(storage.context);
  return mapping && mapping->block.address == storage.data ? mapping : std::nullopt;
}

}  // namespace

CpuStorages FindCpuStorages() {
  StillProcess process{stack::CurrentModules()};
  const stack::LoadedModule* c10 = process.modules->FindByPrefix("libc10.so");
  if (c10 == nullptr) return {};
  const HeapPause pause;
  process.threads = ReadThreads(*process.modules, gettid(), {});
  Rtti rtti(*process.modules);
  const auto heap = std::make_unique<HeapMap>();
  if (MapGlibcHeap(process, MemoryMap(), {}, *heap) != nullptr) return {};
  CpuStorages found;
  PageReader reader;
  heap->ForEach(HeapMap::Kind::kChunk, HeapMap::State::kUnvisited, [&](uintptr_t chunk) {
    const std::span<const uint64_t> head = reader.Read(chunk, 2);
    const bool is_held = head.size() == 2 && static_cast<uint32_t>(head[1]) != 0;
    const DynamicType* type = is_held ? rtti.TypeOf(head[0]) : nullptr;
    if (type == nullptr || type->node_class != format::NodeClass::kStorage) return;
    const std::optional<Storage> storage = SafeLoad<Storage>(chunk + kStorageData);
    if (!storage) return;
    if (const std::optional<FileMapping> mapping = MappingOf(*storage, rtti))
      found.mapped.push_back(*mapping);
    if (!IsFromCpuAllocator(*storage, *c10)) return;
    // The data's chunk must confirm the size, in case a version of LibTorch has moved the field.
    const uintptr_t data = heap->ChunkAround(storage->data);
    if (data == 0 || storage->bytes > heap->RangeOf(data).end - storage->data) return;
    found.allocated.push_back(
        {.address = storage->data, .size = storage->bytes, .device = format::kCpu});
  });
  return found;
}

}  // namespace vramtrace::heap
