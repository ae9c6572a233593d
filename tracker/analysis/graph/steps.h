// Reads a run of edges as the steps that a person would type. The insides of containers, smart
// pointers and tensors take no step of their own.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tracker/analysis/graph/holder_graph.h"
#include "tracker/read/symbols/named_stacks.h"

namespace vramtrace::analysis {

// Of .grad in AutogradMeta, after the vtable pointer and a name. A view's base comes much later.
inline constexpr int64_t kGradOffset = 40;

struct Hop {
  std::string text;
  NodeId from = kNone;
  NodeId to = kNone;
  EdgeId edge = kNone;   // The one that a person would cut.
  bool is_item = false;  // A subscript.
};

class Namer {
 public:
  Namer(const HolderGraph& graph, const Stacks& stacks) : graph_(graph), stacks_(stacks) {}

  std::vector<Hop> HopsOf(std::span<const EdgeId> edges) const;

  // For a report: runs of autograd nodes and repeats are folded, and subscripts from `cut` on
  // become [*].
  Path PathOf(Path::Kind kind, const std::vector<Hop>& hops, std::optional<size_t> cut) const;

  std::string TypeOf(NodeId id) const;
  std::string Detail(NodeId id, EdgeId through) const;  // `through` may be kNone.
  bool IsUsers(NodeId id) const;
  bool IsVisible(NodeId id) const;
  bool IsTensor(NodeId id) const;  // LibTorch's, or its Python object.
  bool IsAutogradNode(NodeId id) const {
    return graph_.ClassOf(id) == format::NodeClass::kAutogradNode;
  }

 private:
  std::string RootText(EdgeId id) const;
  std::string FirstText(EdgeId id) const;
  void NameLibTorchHop(std::span<const EdgeId> edges, Hop& hop) const;

  const HolderGraph& graph_;
  const Stacks& stacks_;
};

// The hop's text without what differs between the folds of one leak: indices, and numbered keys.
std::string PatternOf(const Hop& hop);

}  // namespace vramtrace::analysis
