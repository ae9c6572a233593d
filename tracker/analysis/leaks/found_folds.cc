#include "tracker/analysis/leaks/found_folds.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "tracker/common/base/whose_code.h"

namespace vramtrace::analysis {
namespace {

// A variable that has gathered several folds' blocks is a holder after all. It may belong to an
// outer loop, or to no loop.
EdgeSet VariablesOfOneFold(const HeapModel& heap, const Blocks& blocks) {
  const HolderGraph& graph = heap.graph;
  EdgeSet variables = heap.liveness->NoCut();
  for (EdgeId id = 0; id < variables.size(); ++id) variables[id] = graph.edge(id).is_loop_variable;
  const NodeSet held = heap.liveness->Rooted(variables);

  // For each node, the one fold whose blocks it leads to. Each changes twice at most.
  constexpr int kNoFold = -1;
  constexpr int kSeveral = -2;
  std::vector<int> folds(graph.node_count(), kNoFold);
  std::vector<NodeId> work;
  const auto meet = [&](NodeId node, int fold) {
    if (node == kNone || held[node] || folds[node] == fold || folds[node] == kSeveral) return;
    folds[node] = folds[node] == kNoFold ? fold : kSeveral;
    work.push_back(node);
  };
  for (const format::Block* block : blocks)
    meet(graph.NodeOfBlock(block->id), FoldOf(heap.snapshot, *block));
  while (!work.empty()) {
    const NodeId node = work.back();
    work.pop_back();
    for (const EdgeId id : graph.Incoming(node)) meet(graph.edge(id).from, folds[node]);
  }
  for (EdgeId id = 0; id < variables.size(); ++id)
    variables[id] = variables[id] && folds[graph.edge(id).to] != kSeveral;
  return variables;
}

}  // namespace

const format::Fold* FoundFoldOf(const format::Snapshot& snapshot) {
  const uint32_t id = snapshot.info.fold;
  if (id == 0 || id > snapshot.folds.size() ||
      snapshot.folds[id - 1].kind() != format::FoldKind::kFound)
    return nullptr;
  return &snapshot.folds[id - 1];
}

Blocks LeftoversOfFoundFolds(HeapModel& heap) {
  const format::Snapshot& snapshot = heap.snapshot;
  Blocks blocks;
  for (const format::Block& block : snapshot.blocks) {
    if (!block.is_segment && block.id >= snapshot.folds.front().first_block &&
        block.id < FoundFoldOf(snapshot)->end_block)
      blocks.push_back(&block);
  }
  const EdgeSet variables = VariablesOfOneFold(heap, blocks);
  const NodeSet rooted = heap.liveness->Rooted(heap.liveness->NoCut());
  const NodeSet rooted_otherwise = heap.liveness->Rooted(variables);
  std::erase_if(blocks, [&](const format::Block* block) {
    const NodeId node = heap.graph.NodeOfBlock(block->id);
    return node != kNone && rooted[node] && !rooted_otherwise[node];
  });
  std::vector<EdgeId> edges;
  for (EdgeId id = 0; id < variables.size(); ++id) {
    if (variables[id]) edges.push_back(id);
  }
  heap.graph.Reject(edges);
  heap.liveness.emplace(heap.graph);
  return blocks;
}

void RemarkOnLoopVariables(const HeapModel& heap, std::vector<Suspect>& suspects) {
  const HolderGraph& graph = heap.graph;
  NodeSet held(graph.node_count());
  for (EdgeId id = 0; id < graph.edge_count(); ++id) {
    const format::Edge& edge = graph.edge(id);
    if (edge.is_loop_variable && graph.StrengthOf(id) == Strength::kRejected &&
        graph.HasUnseenHolder(edge.to))
      held[edge.to] = true;
  }
  Spread(graph, held, [](EdgeId /*id*/) { return true; });
  for (Suspect& suspect : suspects) {
    if (suspect.verdict == Verdict::kRetained &&
        std::any_of(suspect.blocks.begin(), suspect.blocks.end(),
                    [&](const Survivor& survivor) { return held[survivor.node]; }))
      suspect.remarks.emplace_back(
          "The loop's own variables also hold the latest fold's part of it.");
  }
}

void NameBoundaries(HeapModel& heap, std::vector<format::Fold>& folds) {
  for (format::Fold& fold : folds) {
    if (fold.stack == 0) continue;
    // The outermost constructor is the model's, and its caller is the place.
    const std::vector<SourceFrame>& frames = heap.stacks.FramesOf(fold.stack);
    const SourceFrame* site = nullptr;
    for (const SourceFrame& frame : frames) {
      const size_t split = frame.function.rfind("::");
      const std::string name = split == std::string::npos ? "" : frame.function.substr(split + 2);
      const bool is_constructor =
          !name.empty() && ("::" + frame.function).ends_with("::" + name + "::" + name);
      if (frame.is_user && is_constructor) {
        fold.boundary = name + " is built";
        site = nullptr;
      } else if (frame.is_user && site == nullptr) {
        site = &frame;
      }
    }
    if (site == nullptr || (site->file.empty() && site->function.empty())) continue;
    absl::StrAppend(
        &fold.boundary,
        site->file.empty()
            ? " in " + site->function
            : absl::StrCat(" at ", std::string(rules::BaseName(site->file)), ":", site->line));
  }
}

}  // namespace vramtrace::analysis
