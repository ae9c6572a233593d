// What the graph's nodes are to a reader: their types, and whose code defines them.
#pragma once

#include <string>

#include "tracker/analysis/graph/holder_graph.h"
#include "tracker/analysis/result/path.h"
#include "tracker/read/symbols/named_stacks.h"

namespace vramtrace::analysis {

// Takes an edge from an AutogradMeta to a tensor. .grad follows the vtable pointer and a name, of
// 32 bytes or, in the old string ABI, 8. A view's base comes much later.
inline bool IsGrad(const format::Edge& edge) { return edge.offset <= 40; }

class Objects {
 public:
  Objects(const HolderGraph& graph, const symbols::NamedStacks& stacks)
      : graph_(graph), stacks_(stacks) {}

  const HolderGraph& graph() const { return graph_; }

  std::string TypeOf(NodeId id) const;
  bool IsUsers(NodeId id) const;
  // The insides of containers, smart pointers and tensors are not, and get no step in a path.
  bool IsVisible(NodeId id) const;
  bool IsTensor(NodeId id) const;  // LibTorch's, or its Python object.
  bool IsThreadLocal(NodeId id) const;
  // These three take such a tensor. Its block may be kNone, and a grad_fn counts if it holds any.
  NodeId ImplOf(NodeId tensor) const;
  NodeId BlockOf(NodeId tensor) const;
  bool HasGradFn(NodeId tensor) const;
  bool IsAutogradNode(NodeId id) const {
    return graph_.ClassOf(id) == format::NodeClass::kAutogradNode;
  }

  // The start of a step that leaves by this edge.
  StepSource SourceOf(EdgeId id) const;
  // The end of a step. `through` is its last named edge, or kNone.
  StepTarget TargetOf(NodeId id, EdgeId through) const;

 private:
  StepSource KindAndNameOfSource(EdgeId id) const;

  const HolderGraph& graph_;
  const symbols::NamedStacks& stacks_;
};

}  // namespace vramtrace::analysis
