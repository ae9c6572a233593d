#include "tracker/snapshot/capture.h"

#include <algorithm>

#include "tracker/record/recorder.h"
#include "tracker/snapshot/heap_pause.h"
#include "tracker/snapshot/holder_search.h"
#include "tracker/snapshot/malloc_facts.h"
#include "tracker/snapshot/native_roots.h"
#include "tracker/snapshot/torch_objects.h"

namespace vramtrace::snapshot {
namespace {

using format::NodeKind;

struct OneAtATime {
  Mutex mutex;
};

void AddTargets(const format::Snapshot& snapshot, RawGraph& graph) {
  std::vector<format::Block> blocks = snapshot.blocks;
  std::erase_if(blocks, [](const format::Block& block) { return block.is_segment; });
  std::sort(blocks.begin(), blocks.end(), [](auto& a, auto& b) { return a.address < b.address; });
  for (const format::Block& block : blocks) {
    // An array's address is a handle, with nothing of the array behind it.
    const uint64_t extent = block.kind == format::BlockKind::kArray ? 1 : block.size;
    const format::Node node{.kind = NodeKind::kBlock, .id = block.id, .size = extent};
    graph.targets.Add(block.address, graph.Add(node, block.address));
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

// It is too large for a small stack.
std::unique_ptr<Scanner> ScanRegions(const MemoryMap& map, RawGraph& graph, GlibcHeap& heap,
                                     Rtti& rtti) {
  auto scanner = std::make_unique<Scanner>(map, graph, heap, rtti);
  for (const Region& region : graph.regions) scanner->Scan(region);
  return scanner;
}

// Returns why the native heap could not be read, or "".
std::string AddNativeHeap(const stack::ModuleList& modules, Rtti& rtti, RawGraph& graph) {
  const MemoryMap map;
  if (map.mappings().empty() || !SafeLoad<char>(AddressOf(&map)))
    return "the process may not read its own memory through the kernel, or has no /proc";
  if (is_glibc_heap) {
    const size_t known = graph.nodes.size();
    if (GlibcHeap heap(map, graph); heap.is_whole()) {
      const std::unique_ptr<Scanner> scanner = ScanRegions(map, graph, heap, rtti);
      ScanNativeRoots(modules, map, graph, *scanner);
      scanner->ScanChunks();
      return "";
    }
    graph.nodes.Truncate(known);
  }
  GlibcHeap none(map, graph, GlibcHeap::Unwalked());
  FollowTorchObjects(graph, rtti, *ScanRegions(map, graph, none, rtti));
  return is_glibc_heap ? "malloc's heap could not be walked to its end"
                       : "the program does not allocate through glibc's malloc and this tracker, "
                         "as when tcmalloc or jemalloc is preloaded";
}

NodeId FindObject(const RawGraph& graph, uintptr_t address) {
  for (NodeId id = 0; address != 0 && id < graph.nodes.size(); ++id) {
    if (graph.nodes[id].address == address && graph.nodes[id].kind == NodeKind::kPython) return id;
  }
  return kNoNode;
}

}  // namespace

NodeId CaptureHolders(format::Snapshot& snapshot, uintptr_t subject) {
  record::Recorder& recorder = record::Recorder::Get();
  // The GIL comes first: a thread that waits for it must hold nothing that its holder needs.
  const std::unique_ptr<PythonHeap> python =
      open_python_heap != nullptr ? open_python_heap(snapshot.info.python_gap) : nullptr;
  const MutexLock lock(PerProcess<OneAtATime>().mutex);

  RawGraph graph;
  AddTargets(snapshot, graph);
  if (python) python->AddTo(graph);
  const std::shared_ptr<const stack::ModuleList> modules = stack::CurrentModules();
  const NodeId raw_subject = FindObject(graph, subject);
  std::vector<NodeId> raw_ids;
  {
    const HeapPause pause;
    Rtti rtti(*modules);
    snapshot.info.native_gap = AddNativeHeap(*modules, rtti, graph);
    snapshot.info.has_skipped_chunks = graph.has_skipped_chunks;
    snapshot.info.is_late = is_heap_old;
    raw_ids = KeepHolders(graph, rtti, snapshot, raw_subject);
    recorder.Refresh(snapshot);
  }
  if (python) python->Describe(graph, raw_ids, snapshot);
  for (format::Node& node : snapshot.nodes) {
    if (node.module != 0)
      node.module = recorder.InternModule(modules->modules[node.module - 1].file);
  }
  const auto kept = std::find(raw_ids.begin(), raw_ids.end(), raw_subject);
  return kept != raw_ids.end() ? kept - raw_ids.begin() : kNoNode;
}

}  // namespace vramtrace::snapshot
