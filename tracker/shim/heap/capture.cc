// The search maps both heaps, marks what leads to a block, makes a graph of that alone, and keeps
// the part of it that may hold one.
#include "tracker/shim/heap/capture.h"

#include <algorithm>
#include <unordered_map>

#include "tracker/shim/heap/ancestors.h"
#include "tracker/shim/heap/glibc_heap.h"
#include "tracker/shim/heap/holder_search.h"
#include "tracker/shim/heap/malloc_facts.h"
#include "tracker/shim/heap/native_roots.h"
#include "tracker/shim/heap/torch_objects.h"
#include "tracker/shim/recorder/recorder.h"
#include "tracker/shim/recorder/snapshot_recorder.h"
#include "tracker/shim/runtime/safe_read.h"

namespace vramtrace::heap {
namespace {

using format::NodeKind;

void AddTargets(const format::Snapshot& snapshot, RawGraph& graph) {
  std::unordered_map<uint64_t, uint64_t> own_sizes;
  for (const format::Crowd& crowd : snapshot.crowds) own_sizes[crowd.block] = crowd.own_size;
  std::vector<const format::Block*> blocks;
  for (const format::Block& block : snapshot.blocks) {
    if (!block.is_segment) blocks.push_back(&block);
  }
  std::sort(blocks.begin(), blocks.end(), [](auto* a, auto* b) { return a->address < b->address; });
  for (const format::Block* block : blocks) {
    const auto own = own_sizes.find(block->id);
    const uint64_t size = own != own_sizes.end() ? own->second : block->size;
    // An array's address is a handle, with nothing of the array behind it.
    const RawNode node{.address = block->address,
                       .size = block->kind == format::BlockKind::kArray ? 1 : size,
                       .first = block->id,
                       .kind = NodeKind::kBlock};
    graph.targets.Add(block->address, graph.Add(node));
  }
  graph.block_count = graph.nodes.size();
  for (const format::Pool& pool : snapshot.pools) {
    for (const uint64_t handle : pool.handles) {
      graph.targets.Add(handle,
                        graph.Add(format::Node{.kind = NodeKind::kPool, .id = pool.id}, handle));
    }
  }
  graph.target_count = graph.nodes.size();
}

// Returns a map with no chunks, and says why, if the native heap cannot be read.
std::unique_ptr<HeapMap> MapChunks(const StillProcess& process, const MemoryMap& memory,
                                   const RawGraph& graph, std::string& gap) {
  auto heap = std::make_unique<HeapMap>();
  const std::vector<uintptr_t> opaque_types =
      process.python != nullptr ? process.python->OpaqueTypes() : std::vector<uintptr_t>();
  const char* failure =
      memory.mappings().empty() || !SafeLoad<char>(AddressOf(&memory))
          ? "the process may not read its own memory through the kernel, or has no /proc"
          : MapGlibcHeap(process, memory, opaque_types, *heap);
  if (failure != nullptr) {
    gap = failure;
    return std::make_unique<HeapMap>();
  }
  // CPU tensors and some handles come from malloc.
  recorder::Recorder::Get().ForEachBlock(
      [&](const format::Block& block) { heap->MakeOpaque(block.address); });
  for (NodeId id = graph.block_count; id < graph.target_count; ++id)
    heap->MakeOpaque(graph.nodes[id].address);
  return heap;
}

NodeId FindSubject(const RawGraph& graph) {
  for (NodeId id = 0; graph.subject != 0 && id < graph.nodes.size(); ++id) {
    const RawNode& node = graph.nodes[id];
    if (node.address == graph.subject && node.kind == NodeKind::kPython) return id;
  }
  return kNoNode;
}

}  // namespace

NodeId CaptureHolders(const StillProcess& process, format::Snapshot& snapshot, uintptr_t subject) {
  const stack::ModuleList& modules = *process.modules;
  PythonHeap* const python = process.python;
  format::SnapshotInfo& info = snapshot.info;
  Rtti rtti(modules);
  RawGraph graph;
  graph.subject = subject;
  AddTargets(snapshot, graph);

  const MemoryMap memory;
  const std::unique_ptr<HeapMap> heap = MapChunks(process, memory, graph, info.native_gap);
  const bool has_chunks = info.native_gap.empty();
  if (python != nullptr) python->MarkObjects(modules, *heap, graph);
  // It is too large for a small stack.
  const auto finder = std::make_unique<PointerFinder>(memory, *heap, graph);
  graph.is_partial |= !MarkAncestors(*heap, has_chunks, python, *finder);

  if (python != nullptr) python->AddAncestors();
  Scanner scanner(*heap, *finder, graph, rtti);
  for (const Region& region : graph.regions) scanner.Scan(region);
  if (has_chunks) {
    ScanNativeRoots(process, memory, graph, scanner);
    scanner.ScanChunks();
  } else {
    FollowTorchObjects(graph, rtti, scanner);
  }

  const NodeId raw_subject = FindSubject(graph);
  const std::vector<NodeId> raw_ids = KeepHolders(graph, rtti, snapshot, raw_subject);
  if (python != nullptr) python->Describe(raw_ids, snapshot);
  info.python_gap = process.python_gap;
  info.is_python_unsupported = is_python_unsupported;
  info.is_partial = graph.is_partial;
  info.is_late = is_attached_late;
  for (format::Node& node : snapshot.nodes) {
    if (node.module != 0)
      node.module =
          recorder::SnapshotRecorder::Get().InternModule(modules.modules[node.module - 1].file);
  }
  const auto kept = std::find(raw_ids.begin(), raw_ids.end(), raw_subject);
  return kept != raw_ids.end() ? kept - raw_ids.begin() : kNoNode;
}

}  // namespace vramtrace::heap
