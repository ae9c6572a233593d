#include "tracker/analysis/graph/liveness.h"

#include <algorithm>

namespace vramtrace::analysis {
namespace {

using format::Evidence;

bool IsBetweenTwins(const HolderGraph& graph, const format::Edge& edge) {
  if (edge.evidence == Evidence::kTwin) return true;
  if (!graph.IsPython(edge.from) || graph.IsPython(edge.to)) return false;
  const std::span<const EdgeId> back = graph.Outgoing(edge.to);
  return std::any_of(back.begin(), back.end(), [&](EdgeId id) {
    return graph.edge(id).evidence == Evidence::kTwin && graph.edge(id).to == edge.from;
  });
}

// Tarjan's algorithm without recursion, since autograd chains run to millions of nodes.
uint32_t NumberComponents(const HolderGraph& graph, const NodeSet& nodes, const EdgeSet& cut,
                          std::vector<uint32_t>& component) {
  std::vector<uint32_t> order(nodes.size(), kNone);
  std::vector<uint32_t> low(nodes.size());
  std::vector<NodeId> open;
  std::vector<std::pair<NodeId, size_t>> calls;
  uint32_t visited = 0;
  uint32_t count = 0;
  const auto enter = [&](NodeId id) {
    order[id] = low[id] = visited++;
    open.push_back(id);
    calls.emplace_back(id, 0);
  };
  for (NodeId start = 0; start < nodes.size(); ++start) {
    if (nodes[start] && order[start] == kNone) enter(start);
    while (!calls.empty()) {
      const NodeId id = calls.back().first;
      if (const size_t next = calls.back().second++; next < graph.Outgoing(id).size()) {
        const EdgeId edge = graph.Outgoing(id)[next];
        const NodeId to = graph.edge(edge).to;
        if (cut[edge] || !nodes[to] || component[to] != kNone) continue;
        if (order[to] == kNone) {
          enter(to);
        } else {
          low[id] = std::min(low[id], order[to]);
        }
        continue;
      }
      calls.pop_back();
      if (!calls.empty()) low[calls.back().first] = std::min(low[calls.back().first], low[id]);
      if (low[id] != order[id]) continue;
      for (; component[id] == kNone; open.pop_back()) component[open.back()] = count;
      ++count;
    }
  }
  return count;
}

}  // namespace

bool Sustains(const HolderGraph& graph, const format::Edge& edge) {
  return graph.IsCounted(edge.to) && !IsBetweenTwins(graph, edge);
}

Components FindComponents(const HolderGraph& graph, const NodeSet& nodes, const EdgeSet& cut) {
  Components components{std::vector<uint32_t>(nodes.size(), kNone)};
  const uint32_t count = NumberComponents(graph, nodes, cut, components.of);
  components.is_cycle.assign(count, false);
  components.is_top.assign(count, true);
  for (NodeId id = 0; id < nodes.size(); ++id) {
    if (!nodes[id]) continue;
    for (const EdgeId edge_id : graph.Outgoing(id)) {
      const format::Edge& edge = graph.edge(edge_id);
      if (cut[edge_id] || !nodes[edge.to]) continue;

      if (components.of[edge.to] != components.of[id]) {
        components.is_top[components.of[edge.to]] = false;
      } else if (Sustains(graph, edge)) {
        components.is_cycle[components.of[id]] = true;
      }
    }
  }
  return components;
}

LivenessSimulator::LivenessSimulator(const HolderGraph& graph)
    : graph_(graph), is_lost_(graph.node_count()) {
  NodeSet unrooted = Rooted(NoCut());
  unrooted.flip();
  const Components components = FindComponents(graph, unrooted, NoCut());
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const uint32_t component = components.of[id];
    is_lost_[id] = graph.HasUnseenHolder(id) ||
                   (component != kNone && !graph.IsCounted(id) && components.is_top[component] &&
                    !components.is_cycle[component]);
  }
}

NodeSet LivenessSimulator::Rooted(const EdgeSet& cut) const {
  NodeSet rooted(graph_.node_count());
  for (NodeId id = 0; id < rooted.size(); ++id) rooted[id] = graph_.IsRoot(id);
  Spread(graph_, rooted, [&](EdgeId edge) { return !cut[edge]; });
  return rooted;
}

// As CPython finds it: what no reference from outside the collector's sight leads to.
NodeSet LivenessSimulator::Garbage(const NodeSet& unrooted, const NodeSet& alive,
                                   const EdgeSet& cut) const {
  const auto stands = [&](EdgeId id) { return !cut[id] && alive[graph_.edge(id).from]; };
  const auto is_outside = [&](EdgeId id) {
    const format::Edge& edge = graph_.edge(id);
    if (!stands(id)) return false;
    if (edge.evidence == Evidence::kTraversed) return !graph_.node(edge.from).is_tracked;
    if (edge.evidence != Evidence::kTwin || is_lost_[edge.from]) return true;
    // A tensor lets go of its Python object once nothing else holds the tensor.
    const std::span<const EdgeId> holders = graph_.Incoming(edge.from);
    return std::any_of(holders.begin(), holders.end(), [&](EdgeId other) {
      return stands(other) && graph_.edge(other).from != edge.to;
    });
  };
  NodeSet kept(alive.size());
  for (NodeId id = 0; id < alive.size(); ++id) {
    const std::span<const EdgeId> holders = graph_.Incoming(id);
    kept[id] =
        alive[id] && graph_.node(id).is_tracked &&
        (!unrooted[id] || is_lost_[id] || std::any_of(holders.begin(), holders.end(), is_outside));
  }
  Spread(graph_, kept, [&](EdgeId id) {
    return !cut[id] && graph_.edge(id).evidence == Evidence::kTraversed &&
           graph_.node(graph_.edge(id).to).is_tracked;
  });
  NodeSet garbage(alive.size());
  for (NodeId id = 0; id < alive.size(); ++id) {
    garbage[id] = alive[id] && graph_.node(id).is_tracked && !kept[id];
  }
  return garbage;
}

NodeSet LivenessSimulator::Alive(EdgeSet cut, int collections) const {
  NodeSet unrooted = Rooted(cut);
  unrooted.flip();
  for (;; --collections) {
    const Components components = FindComponents(graph_, unrooted, cut);
    NodeSet alive(unrooted.size());
    for (NodeId id = 0; id < alive.size(); ++id) {
      alive[id] = !unrooted[id] || is_lost_[id] || components.is_cycle[components.of[id]];
    }
    Spread(graph_, alive, [&](EdgeId edge) { return !cut[edge]; });
    if (collections == 0) return alive;

    const NodeSet garbage = Garbage(unrooted, alive, cut);
    bool has_changed = false;
    for (NodeId id = 0; id < alive.size(); ++id) {
      // The collector clears only what it sees. The rest goes when the object does.
      for (const EdgeId edge : garbage[id] ? graph_.Outgoing(id) : std::span<const EdgeId>()) {
        if (cut[edge] || graph_.edge(edge).evidence != Evidence::kTraversed) continue;
        cut[edge] = true;
        has_changed = true;
      }
    }
    if (!has_changed) return alive;
  }
}

}  // namespace vramtrace::analysis
