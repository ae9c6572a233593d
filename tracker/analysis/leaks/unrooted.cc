// Groups the blocks that no root reaches, by what keeps them: a cycle, or an object that is lost.
#include <algorithm>
#include <map>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tracker/analysis/advice/fixes.h"
#include "tracker/analysis/graph/routes.h"
#include "tracker/analysis/leaks/leaks.h"
#include "tracker/common/format/destroying.h"

namespace vramtrace::analysis {
namespace {

using format::NodeClass;
using format::NodeKind;

constexpr size_t kMostCycles = 3;

struct Cycle {
  std::vector<Hop> hops;
  size_t cut = 0;
  Confidence confidence = Confidence::kCertain;
  std::string key;
};

class Keepers {
 public:
  Keepers(Scene& scene, const NodeSet& candidates)
      : scene_(scene),
        graph_(scene.graph),
        components_(FindComponents(graph_, candidates, scene.fate->NoCut())) {
    members_.resize(components_.is_cycle.size());
    std::vector<NodeId> starts;
    for (NodeId id = 0; id < candidates.size(); ++id) {
      if (candidates[id]) members_[components_.of[id]].push_back(id);
    }
    for (uint32_t component = 0; component < members_.size(); ++component) {
      if (!components_.is_top[component]) continue;
      const std::vector<NodeId>& members = members_[component];
      const auto lost = std::find_if(members.begin(), members.end(),
                                     [&](NodeId id) { return graph_.HasUnseenHolder(id); });
      starts.push_back(lost != members.end() ? *lost : Anchor(component));
    }
    routes_.emplace(graph_, scene.namer, starts,
                    [&](EdgeId id) { return candidates[graph_.edge(id).to]; });
  }

  const Routes& routes() const { return *routes_; }
  uint32_t ComponentOf(NodeId id) const { return components_.of[id]; }
  bool IsInCycle(NodeId id) const { return components_.is_cycle[components_.of[id]]; }

  // The shortest way round the component, from its anchor.
  const Cycle& CycleOf(uint32_t component) {
    const auto [entry, is_new] = cycles_.try_emplace(component);
    Cycle& cycle = entry->second;
    if (!is_new) return cycle;
    const NodeId anchor = Anchor(component);
    const std::vector<EdgeId> edges = ShortestCycle(anchor);
    for (const EdgeId id : edges)
      cycle.confidence = std::max(cycle.confidence, graph_.ConfidenceOf(id));
    cycle.hops = scene_.namer.HopsOf(edges);
    std::vector<std::string> patterns;
    for (size_t i = 0; i < cycle.hops.size(); ++i) {
      if (CutMerit(cycle.hops[i]) >= CutMerit(cycle.hops[cycle.cut])) cycle.cut = i;
      if (!scene_.namer.IsAutogradNode(cycle.hops[i].from))
        patterns.push_back(PatternOf(cycle.hops[i]));
    }
    std::sort(patterns.begin(), patterns.end());
    // A class's objects may form many cycles, and the shortest need not be the same in each fold.
    const bool is_named =
        scene_.namer.IsUsers(anchor) || graph_.node(anchor).node_class == NodeClass::kInstance;
    cycle.key = is_named && !scene_.namer.IsTensor(anchor)
                    ? scene_.namer.TypeOf(anchor) + graph_.node(anchor).name
                    : absl::StrJoin(patterns, "\n");
    return cycle;
  }

  // Cuts every edge of the component that the cycle's own cut stands for, as each item of a list.
  void Cut(uint32_t component, EdgeSet& cut) {
    const Cycle& cycle = CycleOf(component);
    if (cycle.hops.empty()) return;
    const EdgeId model = cycle.hops[cycle.cut].edge;
    const auto signature = [&](EdgeId id) {
      const format::Edge& edge = graph_.edge(id);
      return std::tuple(graph_.ClassOf(edge.from), graph_.node(edge.from).type, edge.name,
                        graph_.NamesOfEdge(id).name, edge.offset);
    };
    for (const NodeId id : members_[component]) {
      for (const EdgeId edge : graph_.Outgoing(id)) {
        if (signature(edge) == signature(model)) cut[edge] = true;
      }
    }
  }

 private:
  // The object that a person would say the cycle is about: one that many others point back to.
  NodeId Anchor(uint32_t component) const {
    const auto merit = [&](NodeId id) {
      const format::Node& node = graph_.node(id);
      const bool is_object =
          node.node_class == NodeClass::kInstance || node.kind == NodeKind::kNative;
      const int kind =
          !scene_.namer.IsVisible(id)                                                    ? 0
          : scene_.namer.IsUsers(id) && is_object                                        ? 5
          : scene_.namer.TypeOf(id) == "AccumulateGrad"                                  ? 4
          : node.node_class == NodeClass::kInstance && !scene_.namer.IsTensor(id)        ? 3
          : node.node_class != NodeClass::kContainer && !scene_.namer.IsAutogradNode(id) ? 2
                                                                                         : 1;
      const std::span<const EdgeId> holders = graph_.Incoming(id);
      const auto inside = std::count_if(holders.begin(), holders.end(), [&](EdgeId edge) {
        return components_.of[graph_.edge(edge).from] == component;
      });
      // Nodes are numbered by their distance from the blocks.
      return std::tuple(kind, inside, ~id);
    };
    const std::vector<NodeId>& members = members_[component];
    auto best = merit(members.front());
    for (const NodeId id : members) best = std::max(best, merit(id));
    return ~std::get<2>(best);
  }

  // The shortest way from the anchor back to it that has an edge which sustains a cycle. Its work
  // is in proportion to the component, since there may be thousands.
  std::vector<EdgeId> ShortestCycle(NodeId anchor) const {
    using State = std::pair<NodeId, bool>;  // With whether such an edge has been passed.
    const State start{anchor, false};
    const State goal{anchor, true};
    absl::flat_hash_map<State, std::pair<State, EdgeId>> reached_by = {{start, {start, kNone}}};
    std::vector<State> queue = {start};
    for (size_t next = 0; next < queue.size() && !reached_by.contains(goal); ++next) {
      const State state = queue[next];
      for (const EdgeId id : graph_.Outgoing(state.first)) {
        const format::Edge& edge = graph_.edge(id);
        if (components_.of[edge.to] != components_.of[anchor]) continue;
        const State to{edge.to, state.second || Sustains(graph_, edge)};
        if (reached_by.try_emplace(to, state, id).second) queue.push_back(to);
      }
    }
    std::vector<EdgeId> edges;
    for (State at = goal; reached_by.contains(goal) && at != start; at = reached_by[at].first) {
      edges.push_back(reached_by[at].second);
    }
    std::reverse(edges.begin(), edges.end());
    return edges;
  }

  // A field of the user's own is best, and LibTorch's insides cannot be cut at all.
  int CutMerit(const Hop& hop) const {
    if (hop.text == "Tensor.grad" || hop.text.ends_with("(a hook)")) return 3;
    if (hop.is_item) return 1;
    if (scene_.namer.IsTensor(hop.from) && hop.text.ends_with(".grad_fn")) return 0;
    if (scene_.namer.IsUsers(hop.from)) return 3;
    return graph_.node(hop.from).node_class == NodeClass::kInstance ? 2 : 0;
  }

  Scene& scene_;
  const HolderGraph& graph_;
  const Components components_;
  std::vector<std::vector<NodeId>> members_;
  std::optional<Routes> routes_;
  std::map<uint32_t, Cycle> cycles_;
};

const Survivor& Largest(const Leak& leak) {
  return *std::max_element(leak.blocks.begin(), leak.blocks.end(),
                           [](auto& a, auto& b) { return a.block->size < b.block->size; });
}

bool PassesThroughPython(const Scene& scene, const std::vector<Hop>& hops) {
  return std::any_of(hops.begin(), hops.end(),
                     [&](const Hop& hop) { return scene.graph.IsPython(hop.from); });
}

void ExplainCycles(Scene& scene, Keepers& keepers, bool in_depth, Leak& leak) {
  // The cycles above the largest block, the top one first. Each must be broken.
  const Survivor& largest = Largest(leak);
  absl::flat_hash_set<std::string> shown;
  std::vector<NodeId> route;
  for (const EdgeId id : keepers.routes().EdgesTo(largest.node))
    route.push_back(scene.graph.edge(id).from);
  route.push_back(largest.node);  // For why(), it is an object, which may be in the cycle itself.
  for (const NodeId node : route) {
    if (!keepers.IsInCycle(node) || shown.size() == kMostCycles) continue;
    const Cycle& cycle = keepers.CycleOf(keepers.ComponentOf(node));
    if (!shown.insert(cycle.key).second) continue;
    leak.holders.push_back(scene.namer.PathOf(Path::kCycle, cycle.hops, cycle.cut));
    leak.confidence = std::max(leak.confidence, cycle.confidence);
    if (shown.size() == 1)
      leak.traits = rules::kCycle |
                    (PassesThroughPython(scene, cycle.hops) ? rules::kPython : rules::kNative);
  }
  if (leak.confidence == Confidence::kWeak) {
    leak.remarks.emplace_back(
        "More pointers lead round it than its counts have room for, so a step may be weak or old. "
        "Build with -g to tell.");
  }
  if (!in_depth) return;
  EdgeSet cut = scene.fate->NoCut();
  NodeSet above(scene.graph.node_count());
  for (const Survivor& survivor : leak.blocks) above[survivor.node] = true;
  Spread(
      scene.graph, above,
      [&](EdgeId id) { return keepers.ComponentOf(scene.graph.edge(id).from) != kNone; }, false);
  absl::flat_hash_set<uint32_t> done;
  for (NodeId id = 0; id < above.size(); ++id) {
    if (!above[id] || !keepers.IsInCycle(id) || !done.insert(keepers.ComponentOf(id)).second)
      continue;
    if (shown.contains(keepers.CycleOf(keepers.ComponentOf(id)).key))
      keepers.Cut(keepers.ComponentOf(id), cut);
  }
  // Garbage is cut so that it need not wait for the collector.
  leak.after_cut =
      scene.fate->Alive(cut, leak.verdict == Verdict::kLeaked ? Fate::kUntilStable : 0);
}

bool WasDestroying(const format::Snapshot& snapshot) {
  return std::any_of(snapshot.nodes.begin(), snapshot.nodes.end(), [](const format::Node& node) {
    return node.kind == NodeKind::kInterpreter && node.name == format::kDestroying;
  });
}

void GiveUp(Leak& leak, const char* remark) {
  leak.verdict = Verdict::kUnknown;
  leak.confidence = Confidence::kWeak;
  leak.holders.front().steps.front().text = "(no holder found)";
  leak.remarks.emplace_back(remark);
}

void ExplainLost(Scene& scene, const Keepers& keepers, bool was_destroying, Leak& leak) {
  const Survivor& example = Largest(leak);
  const NodeId lost = keepers.routes().StartOf(example.node);
  const bool is_python = scene.graph.IsPython(lost);
  Path path = scene.namer.PathOf(
      Path::kLost, scene.namer.HopsOf(keepers.routes().EdgesTo(example.node)), std::nullopt);
  path.steps.insert(path.steps.begin(),
                    {is_python ? "(a lost reference)" : "(a lost pointer)",
                     lost == example.node ? "" : scene.namer.Detail(lost, kNone)});
  leak.holders = {path};
  leak.confidence = Confidence::kLikely;
  leak.traits = is_python ? rules::kPython : rules::kNative;
  // Extensions keep callbacks, and their own objects, in memory from Python's allocator, which a
  // snapshot cannot search. Nothing keeps a bare tensor that way.
  const bool is_data = lost == example.node || scene.namer.IsTensor(lost);
  if (was_destroying) {
    GiveUp(leak,
           "Python was in the middle of destroying objects, and it may be among them. If it is "
           "lost, a snapshot at a quieter moment will say so.");
  } else if (!is_data && (is_python || (scene.graph.has_python() && !scene.namer.IsUsers(lost)))) {
    GiveUp(
        leak,
        "Either it is lost, or an extension holds it from memory that a snapshot cannot search.");
  } else if (scene.snapshot.info.is_partial) {
    GiveUp(leak, "Some of the program's memory could not be searched, and may still point to it.");
  }
}

}  // namespace

std::vector<Leak> GroupUnrooted(Scene& scene, const std::vector<Survivor>& blocks, Verdict verdict,
                                const NodeSet& candidates, size_t explained) {
  Keepers keepers(scene, candidates);
  // A lost tensor or block has no name but the line that made it, or the first of what it holds.
  std::map<NodeId, std::string> keys;
  std::map<std::string, Leak> by_key;
  for (const Survivor& survivor : blocks) {
    const NodeId start = keepers.routes().StartOf(survivor.node);
    const bool is_cycle = keepers.IsInCycle(start) && !scene.fate->IsLost(start);
    const auto [key, is_new] = keys.try_emplace(start);
    if (is_new) {
      key->second = is_cycle ? keepers.CycleOf(keepers.ComponentOf(start)).key
                             : absl::StrCat("lost ", scene.namer.TypeOf(start), " ",
                                            scene.stacks.SiteKey(survivor.block->stack));
    }
    Leak& leak = by_key[key->second];
    leak.key = key->second;
    leak.verdict = verdict;
    leak.traits = is_cycle ? rules::kCycle : rules::kNoTraits;
    leak.blocks.push_back(survivor);
  }
  std::vector<Leak> leaks;
  leaks.reserve(by_key.size());
  for (auto& [key, leak] : by_key) leaks.push_back(std::move(leak));
  std::stable_sort(leaks.begin(), leaks.end(),
                   [](auto& a, auto& b) { return BytesOf(a.blocks) > BytesOf(b.blocks); });
  const bool was_destroying = WasDestroying(scene.snapshot);
  for (size_t i = 0; i < leaks.size(); ++i) {
    if (leaks[i].traits == rules::kCycle) {
      ExplainCycles(scene, keepers, i < explained, leaks[i]);
    } else {
      ExplainLost(scene, keepers, was_destroying, leaks[i]);
    }
  }
  return leaks;
}

}  // namespace vramtrace::analysis
