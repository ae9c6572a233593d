#include "tracker/snapshot/storages.h"

#include "tracker/snapshot/glibc_heap.h"
#include "tracker/snapshot/heap_pause.h"
#include "tracker/snapshot/libtorch_layout.h"
#include "tracker/snapshot/malloc_facts.h"

namespace vramtrace::snapshot {
namespace {

// A StorageImpl, from kStorageData on.
struct Storage {
  uintptr_t data;
  uintptr_t deleter;
  uintptr_t context;
  int8_t device_type;
  uint64_t bytes;
};

// Only these are freed through the hook. NumPy's, mapped and pinned memory have other contexts.
bool IsFromCpuAllocator(const Storage& storage, const stack::LoadedModule& c10) {
  return storage.device_type == 0 && storage.data != 0 && storage.context == storage.data &&
         c10.range.Contains(storage.deleter) && storage.bytes != 0;
}

}  // namespace

std::vector<format::Block> FindCpuStorages() {
  const std::shared_ptr<const stack::ModuleList> modules = stack::CurrentModules();
  const stack::LoadedModule* c10 = modules->FindByPrefix("libc10.so");
  if (c10 == nullptr || !is_glibc_heap) return {};
  const HeapPause pause;
  Rtti rtti(*modules);
  const MemoryMap map;
  RawGraph graph;
  const GlibcHeap heap(map, graph);
  std::vector<format::Block> blocks;
  for (NodeId id = 0; id < graph.nodes.size(); ++id) {
    const RawNode& chunk = graph.nodes[id];
    const bool is_held = static_cast<uint32_t>(chunk.second) != 0;
    const DynamicType* type = is_held ? rtti.TypeOf(chunk.first) : nullptr;
    if (type == nullptr || type->node_class != format::NodeClass::kStorage) continue;
    const std::optional<Storage> storage = SafeLoad<Storage>(chunk.address + kStorageData);
    if (!storage || !IsFromCpuAllocator(*storage, *c10)) continue;
    // glibc's header bears the size out, should a version of LibTorch have moved the field.
    if (storage->bytes > SafeLoad<size_t>(storage->data - 8).value_or(0)) continue;
    blocks.push_back({.address = storage->data, .size = storage->bytes, .device = format::kCpu});
  }
  return blocks;
}

}  // namespace vramtrace::snapshot
