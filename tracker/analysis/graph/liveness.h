// Predicts what stays alive, by playing out reference counting and Python's collector on the graph.
#pragma once

#include <vector>

#include "tracker/analysis/graph/holder_graph.h"

namespace vramtrace::analysis {

using NodeSet = std::vector<bool>;
using EdgeSet = std::vector<bool>;

// Strongly connected components. An edge never leads to a component with a higher number.
struct Components {
  std::vector<uint32_t> of;    // By node. kNone for those that were left out.
  std::vector<bool> is_cycle;  // By component: whether its own references keep it alive.
  std::vector<bool> is_top;    // Whether no other holds it.
};

// Whether the edge keeps a count up. A container's links back to its parent form loops too, and so
// do a tensor and its own Python object, but those die together.
bool Sustains(const HolderGraph& graph, const format::Edge& edge);

Components FindComponents(const HolderGraph& graph, const NodeSet& nodes, const EdgeSet& cut);

class LivenessSimulator {
 public:
  static constexpr int kUntilStable = 16;

  explicit LivenessSimulator(const HolderGraph& graph);

  // What the roots reach.
  NodeSet Rooted(const EdgeSet& cut) const;

  // What is left after cutting those edges, and then calling gc.collect() that many times.
  NodeSet Alive(EdgeSet cut, int collections) const;

  // Whether it lives on through a holder that the snapshot did not find, or through none.
  bool IsLost(NodeId id) const { return is_lost_[id]; }

  EdgeSet NoCut() const { return EdgeSet(graph_.edge_count()); }

 private:
  NodeSet Garbage(const NodeSet& unrooted, const NodeSet& alive, const EdgeSet& cut) const;

  const HolderGraph& graph_;
  NodeSet is_lost_;
};

}  // namespace vramtrace::analysis
