#include "tracker/analysis/leaks/found_folds.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "tracker/common/base/whose_code.h"

namespace vramtrace::analysis {
namespace {

using Blocks = std::vector<const format::Block*>;

// A variable that has gathered several folds' blocks is a holder after all. It may belong to an
// outer loop, or to no loop.
EdgeSet VariablesOfOneFold(const Scene& scene, const Blocks& blocks) {
  const HolderGraph& graph = scene.graph;
  EdgeSet variables = scene.fate->NoCut();
  for (EdgeId id = 0; id < variables.size(); ++id) variables[id] = graph.edge(id).is_loop_variable;
  const NodeSet held = scene.fate->Rooted(variables);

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
    meet(graph.NodeOfBlock(block->id), FoldOf(scene.snapshot, *block));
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
  if (id == 0 || id > snapshot.folds.size() || snapshot.folds[id - 1].boundary.empty())
    return nullptr;
  return &snapshot.folds[id - 1];
}

Blocks LeftoversOfFoundFolds(Scene& scene) {
  const format::Snapshot& snapshot = scene.snapshot;
  Blocks blocks;
  for (const format::Block& block : snapshot.blocks) {
    if (!block.is_segment && block.id >= snapshot.folds.front().first_block &&
        block.id < FoundFoldOf(snapshot)->end_block)
      blocks.push_back(&block);
  }
  const EdgeSet variables = VariablesOfOneFold(scene, blocks);
  const NodeSet rooted = scene.fate->Rooted(scene.fate->NoCut());
  const NodeSet rooted_otherwise = scene.fate->Rooted(variables);
  std::erase_if(blocks, [&](const format::Block* block) {
    const NodeId node = scene.graph.NodeOfBlock(block->id);
    return node != kNone && rooted[node] && !rooted_otherwise[node];
  });
  std::vector<EdgeId> edges;
  for (EdgeId id = 0; id < variables.size(); ++id) {
    if (variables[id]) edges.push_back(id);
  }
  scene.graph.Reject(edges);
  scene.fate.emplace(scene.graph);
  return blocks;
}

void RemarkOnLoopVariables(const Scene& scene, std::vector<Leak>& leaks) {
  const HolderGraph& graph = scene.graph;
  NodeSet held(graph.node_count());
  for (EdgeId id = 0; id < graph.edge_count(); ++id) {
    const format::Edge& edge = graph.edge(id);
    if (edge.is_loop_variable && graph.RankOf(id) == Rank::kRejected &&
        graph.HasUnseenHolder(edge.to))
      held[edge.to] = true;
  }
  Spread(graph, held, [](EdgeId /*id*/) { return true; });
  for (Leak& leak : leaks) {
    if (leak.verdict == Verdict::kRetained &&
        std::any_of(leak.blocks.begin(), leak.blocks.end(),
                    [&](const Survivor& survivor) { return held[survivor.node]; }))
      leak.remarks.emplace_back("The loop's own variables also hold the latest fold's part of it.");
  }
}

void NameBoundaries(Scene& scene, std::vector<format::Fold>& folds) {
  for (format::Fold& fold : folds) {
    if (fold.stack == 0) continue;
    // The outermost constructor is the model's, and its caller is the place.
    const std::vector<Frame>& frames = scene.stacks.FramesOf(fold.stack);
    const Frame* site = nullptr;
    for (const Frame& frame : frames) {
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
