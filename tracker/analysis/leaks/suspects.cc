#include "tracker/analysis/leaks/suspects.h"

#include <algorithm>
#include <map>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "tracker/analysis/allocator/ledger.h"
#include "tracker/analysis/graph/dominators.h"
#include "tracker/analysis/leaks/notebook.h"

namespace vramtrace::analysis {
namespace {

// Stacks and uncleared memory keep old words. Where only such a word leads to a block, and others
// from the same stack have no holder at all, the word is taken to be left over.
std::vector<EdgeId> StaleWords(const format::Snapshot& snapshot, const HolderGraph& graph) {
  const LivenessSimulator liveness(graph);
  EdgeSet words = liveness.NoCut();
  for (EdgeId id = 0; id < words.size(); ++id)
    words[id] = graph.ConfidenceOf(id) == Confidence::kWeak;
  const NodeSet rooted = liveness.Rooted(liveness.NoCut());
  const NodeSet firmly_rooted = liveness.Rooted(words);
  absl::flat_hash_set<uint32_t> unheld_stacks;
  for (const format::Block& block : snapshot.blocks) {
    const NodeId node = graph.NodeOfBlock(block.id);
    if (node != kNone && !rooted[node] && block.stack != 0) unheld_stacks.insert(block.stack);
  }
  NodeSet doubted(graph.node_count());
  for (const format::Block& block : snapshot.blocks) {
    const NodeId node = graph.NodeOfBlock(block.id);
    if (node != kNone && !firmly_rooted[node] && unheld_stacks.contains(block.stack))
      doubted[node] = true;
  }
  Spread(
      graph, doubted, [&](EdgeId id) { return !words[id]; }, false);
  std::vector<EdgeId> stale;
  for (EdgeId id = 0; id < words.size(); ++id) {
    // Of the words that are too many for a count, only those from rooted objects are in question.
    const bool is_suspect =
        graph.StrengthOf(id) == Strength::kDoubtful || firmly_rooted[graph.edge(id).from];
    if (words[id] && is_suspect && doubted[graph.edge(id).to]) stale.push_back(id);
  }
  return stale;
}

const advice::Library* LibraryOnStack(const std::vector<SourceFrame>& frames, bool is_tensor) {
  for (const SourceFrame& frame : frames) {
    // Beyond the user's code, a library on the stack is only its caller.
    if (frame.is_python || frame.is_user) break;
    if (const advice::Library* library =
            advice::FindLibrary(frame.module, frame.function, is_tensor))
      return library;
  }
  return nullptr;
}

constexpr advice::Library kEarlyWorkspaces = {
    .name = "workspaces from before the tracking began",
    .fix = "No tensor uses this memory, so it is most likely cuBLAS's, and a one-time cost.",
    .is_cache_of_tensors = true};

const advice::Library* LibraryOf(HeapModel& heap, const Survivor& survivor) {
  const uint32_t stack = survivor.block->stack;
  // What a pool has handed out is its user's, whichever library made the call.
  if (survivor.block->kind == format::BlockKind::kPooled) return nullptr;
  const bool is_tensor = survivor.block->kind == format::BlockKind::kTensor;
  const auto [entry, is_new] = heap.libraries.try_emplace({stack, is_tensor});
  if (is_new) entry->second = LibraryOnStack(heap.stacks.FramesOf(stack), is_tensor);
  // Only libraries take memory from the caching allocator and put no tensor around it.
  const bool is_bare = stack == 0 && is_tensor && survivor.block->device >= 0 &&
                       survivor.node != kNone && heap.Gap().empty();
  const advice::Library* library = is_bare ? &kEarlyWorkspaces : entry->second;
  if (library == nullptr || !library->is_cache_of_tensors || survivor.node == kNone) return library;
  const std::span<const EdgeId> holders = heap.graph.Incoming(survivor.node);
  const bool is_in_use = std::any_of(holders.begin(), holders.end(), [&](EdgeId id) {
    return heap.graph.ClassOf(heap.graph.edge(id).from) == format::NodeClass::kStorage;
  });
  return is_in_use ? nullptr : library;
}

int PeriodOf(const HeapModel& heap, const format::Block& block) {
  if (heap.items != nullptr && heap.items->contains(block.id)) return heap.items->at(block.id);
  if (heap.items == nullptr && heap.periods.empty()) return FoldOf(heap.snapshot, block);
  return static_cast<int>(std::ranges::upper_bound(heap.periods, block.id) - heap.periods.begin());
}

}  // namespace

// Such an allocator loses none of its memory, though its own records may be out of our sight.
const advice::Allocator* PoolOf(HeapModel& heap, const format::Block& block) {
  if (!block.is_from_driver()) return nullptr;
  const advice::Allocator* allocator = CallerOf(heap.stacks, block.stack).allocator;
  const bool is_pool = allocator != nullptr && !allocator->fix.empty();
  return is_pool && allocator != &advice::TorchAllocator() ? allocator : nullptr;
}

int FoldOf(const format::Snapshot& snapshot, const format::Block& block) {
  const auto after =
      std::partition_point(snapshot.folds.begin(), snapshot.folds.end(),
                           [&](const format::Fold& f) { return f.first_block <= block.id; });
  return static_cast<int>(after - snapshot.folds.begin()) - 1;
}

const format::Crowd* CrowdOf(const format::Snapshot& snapshot, const format::Block& block) {
  const auto found = std::ranges::lower_bound(snapshot.crowds, block.id, {}, &format::Crowd::block);
  return found != snapshot.crowds.end() && found->block == block.id ? &*found : nullptr;
}

// A part of a crowd has its share of the count.
size_t CountOf(const format::Snapshot& snapshot, const std::vector<Survivor>& blocks) {
  size_t count = 0;
  for (const Survivor& survivor : blocks) {
    const format::Crowd* crowd = CrowdOf(snapshot, *survivor.block);
    const uint64_t mean = crowd != nullptr ? std::max<uint64_t>(crowd->mean_size, 1) : 0;
    count += crowd != nullptr ? std::max<uint64_t>(survivor.block->size / mean, 1) : 1;
  }
  return count;
}

uint64_t BytesOf(const std::vector<Survivor>& blocks) {
  uint64_t bytes = 0;
  for (const Survivor& survivor : blocks) bytes += survivor.block->size;
  return bytes;
}

const Survivor& Suspect::Largest() const {
  return *std::ranges::max_element(blocks, {}, [](const Survivor& one) { return one.block->size; });
}

HeapModel::HeapModel(const format::Snapshot& snapshot)
    : snapshot(snapshot), stacks(snapshot), graph(snapshot), objects(graph, stacks) {
  graph.Reject(StaleWords(snapshot, graph));
  liveness.emplace(graph);
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    if (graph.IsRoot(id)) roots.push_back(id);
  }
  if (snapshot.pools.empty()) return;
  for (const format::Block& block : snapshot.blocks) {
    const advice::Library* library = LibraryOf(*this, {&block});
    if (library != nullptr && library->goes_with_graphs) graph_state.insert(block.id);
  }
}

uint64_t HeapModel::OldestBlockKeptBy(NodeId node) {
  if (oldest_kept.empty()) oldest_kept = OldestBlockKeptByEach(graph, roots);
  return oldest_kept[node];
}

std::string HeapModel::Gap() const {
  if (!snapshot.info.native_gap.empty()) return snapshot.info.native_gap;
  if (!snapshot.info.python_gap.empty()) return snapshot.info.python_gap;
  return snapshot.nodes.empty() ? "this snapshot has no holder graph" : "";
}

std::vector<Suspect> FindSuspects(HeapModel& heap, const Blocks& blocks, size_t explained) {
  const NodeSet rooted = heap.liveness->Rooted(heap.liveness->NoCut());
  const NodeSet lasting =
      heap.liveness->Alive(heap.liveness->NoCut(), LivenessSimulator::kUntilStable);
  const std::string gap = heap.Gap();
  // Where every reference to a tensor is accounted for, the heap that was not read has none.
  const auto is_garbage = [&](const Survivor& survivor) {
    return heap.snapshot.info.python_gap.empty() && !lasting[survivor.node] &&
           !survivor.block->is_from_driver();
  };

  std::map<std::pair<format::Device, Verdict>, std::vector<Survivor>> held;
  std::map<std::pair<format::Device, std::string>, Suspect> unexplained;
  for (const format::Block* block : blocks) {
    const Survivor survivor{block, heap.graph.NodeOfBlock(block->id), PeriodOf(heap, *block)};
    const NodeId node = survivor.node;
    if (const advice::Library* library = LibraryOf(heap, survivor)) {
      Suspect& suspect = unexplained[{block->device, std::string(library->name)}];
      suspect.verdict = Verdict::kLibrary;
      suspect.library = library;
      suspect.blocks.push_back(survivor);
    } else if (node == kNone || (!rooted[node] && !gap.empty() && !is_garbage(survivor))) {
      Suspect& suspect = unexplained[{block->device, heap.stacks.SiteKey(block->stack)}];
      suspect.confidence = Confidence::kWeak;
      suspect.remarks = {absl::StrCat(
          "Its holders could not be read: ", gap.empty() ? "the graph lacks it" : gap, ".")};
      suspect.blocks.push_back(survivor);
    } else if (const advice::Allocator* pool =
                   !rooted[node] && lasting[node] ? PoolOf(heap, *block) : nullptr) {
      Suspect& suspect = unexplained[{block->device, std::string(pool->name)}];
      suspect.confidence = Confidence::kWeak;
      suspect.remarks = {absl::StrCat(
          std::string(pool->name), " has it, for an array or for reuse, and does not show which. ",
          std::string(pool->fix))};
      suspect.blocks.push_back(survivor);
    } else {
      const Verdict verdict = rooted[node]    ? Verdict::kRetained
                              : lasting[node] ? Verdict::kLeaked
                                              : Verdict::kCollectable;
      held[{block->device, verdict}].push_back(survivor);
    }
  }

  std::vector<Suspect> suspects;
  for (auto& [key, suspect] : unexplained) {
    suspect.key = key.second;
    suspects.push_back(std::move(suspect));
  }
  for (const auto& [key, survivors] : held) {
    const Verdict verdict = key.second;
    NodeSet candidates(rooted.size());
    for (NodeId id = 0; id < rooted.size(); ++id) {
      candidates[id] = !rooted[id] && lasting[id] == (verdict == Verdict::kLeaked);
    }
    std::vector<Suspect> found =
        verdict == Verdict::kRetained
            ? GroupRetainedInNotebook(heap, survivors, explained)
            : GroupUnrooted(heap, survivors, verdict, candidates, explained);
    std::move(found.begin(), found.end(), std::back_inserter(suspects));
  }
  return suspects;
}

}  // namespace vramtrace::analysis
