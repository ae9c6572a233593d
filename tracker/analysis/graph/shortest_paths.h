// The shortest ways through the graph, where short means easy to read and well attested.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "tracker/analysis/graph/holder_graph.h"
#include "tracker/analysis/graph/hops.h"

namespace vramtrace::analysis {

class ShortestPaths {
 public:
  using Filter = std::function<bool(EdgeId)>;

  // From any of `starts`, along the edges that `follow` accepts.
  ShortestPaths(const HolderGraph& graph, const Objects& objects, std::span<const NodeId> starts,
                const Filter& follow);

  bool Reaches(NodeId id) const { return costs_[id] != UINT64_MAX; }
  EdgeId LastEdgeTo(NodeId id) const { return last_edges_[id]; }
  NodeId StartOf(NodeId id) const { return starts_[id]; }
  Confidence ConfidenceOf(NodeId id) const { return confidences_[id]; }
  std::vector<EdgeId> EdgesTo(NodeId id) const;

  // Every node that is reached, each after the one that its route comes through.
  const std::vector<NodeId>& order() const { return order_; }

 private:
  const HolderGraph& graph_;
  std::vector<uint64_t> costs_;
  std::vector<EdgeId> last_edges_;
  std::vector<NodeId> starts_;
  std::vector<Confidence> confidences_;
  std::vector<NodeId> order_;
};

}  // namespace vramtrace::analysis
