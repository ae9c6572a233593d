#include "tracker/analysis/graph/shortest_paths.h"

#include <algorithm>
#include <queue>

namespace vramtrace::analysis {
namespace {

constexpr uint64_t kHiddenCost = 1;
constexpr uint64_t kStepCost = 10;
constexpr uint64_t kFrameCost = 25;  // A frame's variable is most often an alias of a lasting one.
constexpr uint64_t kDetourCost = 30;
constexpr uint64_t kForeignRootCost = 200;         // The user can act only on their own variables.
constexpr uint64_t kWeakCost = uint64_t{1} << 32;  // More than any path of sound edges costs.

// A model is better reached as itself than through its optimizer, and a weight than as a key.
bool IsDetour(const Reference& reference) {
  if (reference.IsSubscript()) return false;
  return reference.kind == Reference::kDictKey || reference.Is(Reference::kAttribute, "f_back") ||
         reference.Is(Reference::kAttribute, "__class__") ||
         reference.name.ends_with("optimizer") || reference.name.ends_with("param_groups");
}

uint64_t CostOfEdge(const HolderGraph& graph, const Objects& objects, EdgeId id) {
  const format::Edge& edge = graph.edge(id);
  const format::NodeKind kind = graph.node(edge.from).kind;
  uint64_t cost = objects.IsVisible(edge.from) ? kStepCost : kHiddenCost;
  if (graph.IsRoot(edge.from) && !objects.IsUsers(edge.from)) cost += kForeignRootCost;
  if (kind == format::NodeKind::kPythonFrame || kind == format::NodeKind::kNativeFrame)
    cost += kFrameCost;
  if (!edge.name.empty() && IsDetour(graph.PythonReferenceOf(id))) cost += kDetourCost;
  if (graph.ConfidenceOf(id) == Confidence::kWeak) cost += kWeakCost;
  return cost;
}

}  // namespace

ShortestPaths::ShortestPaths(const HolderGraph& graph, const Objects& objects,
                             std::span<const NodeId> starts, const Filter& follow)
    : graph_(graph),
      costs_(graph.node_count(), UINT64_MAX),
      last_edges_(graph.node_count(), kNone),
      starts_(graph.node_count(), kNone),
      confidences_(graph.node_count(), Confidence::kCertain) {
  using Entry = std::pair<uint64_t, NodeId>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> queue;
  std::vector<EdgeId> first_edges(graph.node_count(), kNone);
  // Ties go by the first edge's name, so that all blocks, and all runs, choose alike.
  const auto name_of = [&](EdgeId id) {
    return std::tie(graph.node(graph.edge(id).from).name, graph.edge(id).name,
                    graph.NamesOfEdge(id).name);
  };
  for (const NodeId start : starts) {
    costs_[start] = 0;
    starts_[start] = start;
    queue.emplace(0, start);
  }
  while (!queue.empty()) {
    const auto [cost, id] = queue.top();
    queue.pop();
    if (cost != costs_[id]) continue;
    order_.push_back(id);
    for (const EdgeId edge : graph.Outgoing(id)) {
      const NodeId to = graph.edge(edge).to;
      if (!follow(edge)) continue;
      const uint64_t total = cost + CostOfEdge(graph, objects, edge);
      const EdgeId first = cost == 0 ? edge : first_edges[id];
      if (total > costs_[to] || (total == costs_[to] && name_of(first) >= name_of(first_edges[to])))
        continue;
      if (total < costs_[to]) queue.emplace(total, to);
      costs_[to] = total;
      last_edges_[to] = edge;
      first_edges[to] = first;
      starts_[to] = starts_[id];
      confidences_[to] = std::max(confidences_[id], graph.ConfidenceOf(edge));
    }
  }
}

std::vector<EdgeId> ShortestPaths::EdgesTo(NodeId id) const {
  std::vector<EdgeId> edges;
  for (; last_edges_[id] != kNone; id = graph_.edge(edges.back()).from)
    edges.push_back(last_edges_[id]);
  std::reverse(edges.begin(), edges.end());
  return edges;
}

}  // namespace vramtrace::analysis
