#include "tracker/analysis/leaks/owners.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>

#include "tracker/analysis/advice/roles.h"
#include "tracker/common/base/whose_code.h"

namespace vramtrace::analysis {
namespace {

using format::NodeClass;
using format::Role;

std::string WithoutNamespace(std::string name) {
  for (const std::string_view prefix : {"(anonymous namespace)::", "torch::nn::"}) {
    if (name.starts_with(prefix)) name.erase(0, prefix.size());
  }
  // By LibTorch's convention, NetImpl is used as Net.
  if (name.size() > 4 && name.ends_with("Impl")) name.resize(name.size() - 4);
  return name;
}

}  // namespace

std::string ModelOf(const format::Owner& owner) {
  if (!owner.given_name.empty()) return owner.given_name;
  if (!owner.is_mangled) return owner.model;
  char* demangled = abi::__cxa_demangle(owner.model.c_str(), nullptr, nullptr, nullptr);
  const std::string name = demangled != nullptr ? demangled : owner.model;
  std::free(demangled);
  return WithoutNamespace(name);
}

BlockOwner GuessOwner(const std::vector<SourceFrame>& frames, std::string model) {
  Role role = Role::kUnknown;
  bool is_beneath_user = false;
  const bool has_python_model = !model.empty();
  for (const SourceFrame& frame : frames) {
    if (role == Role::kUnknown && advice::UpdatesWeights(frame.function, frame.file))
      return {model, "", Role::kUnknown};
    // Operators have functions called forward too, so only the user's and a module's count.
    const Role found =
        role == Role::kUnknown ? advice::RoleOfFrame(frame.function, frame.file) : role;
    const bool is_module =
        frame.is_python || frame.is_user || frame.function.starts_with("torch::nn::");
    // An optimizer may call back into the user's code, which then makes no state.
    const bool is_callback = found == Role::kOptimizerState && is_beneath_user;
    if (role == Role::kUnknown && !is_callback && (found != Role::kActivation || is_module))
      role = found;
    is_beneath_user |= frame.is_user;
    if (!frame.is_user || has_python_model) continue;
    if (const size_t end = frame.function.rfind("::forward"); end != std::string::npos)
      model = WithoutNamespace(frame.function.substr(0, end));
  }
  return {model, "", role};
}

Owners::Owners(HeapModel& heap, const std::vector<Suspect>& suspects) : heap_(heap) {
  for (const format::Owner& owner : heap.snapshot.owners) noted_[owner.block] = &owner;
  for (const Suspect& suspect : suspects) {
    for (const Survivor& survivor : suspect.blocks) {
      const BlockOwner owner = Direct(survivor);
      if (owner.role == Role::kWeight && !owner.model.empty()) {
        models_by_fold_[survivor.fold].insert(owner.model);
      }
    }
  }
}

std::vector<NodeId> Owners::Holders(NodeId id, NodeClass node_class) const {
  std::vector<NodeId> holders;
  for (const EdgeId edge : heap_.graph.Incoming(id)) {
    const NodeId from = heap_.graph.edge(edge).from;
    if (heap_.graph.ClassOf(from) == node_class) holders.push_back(from);
  }
  return holders;
}

std::vector<NodeId> Owners::TensorsOf(NodeId block) const {
  std::vector<NodeId> tensors;
  for (const NodeId storage : Holders(block, NodeClass::kStorage)) {
    for (const NodeId tensor : Holders(storage, NodeClass::kTensor)) tensors.push_back(tensor);
  }
  return tensors;
}

const format::Owner* Owners::NotedOwnerOfTensor(NodeId tensor) const {
  const HolderGraph& graph = heap_.graph;
  for (const EdgeId to_storage : graph.Outgoing(tensor)) {
    if (graph.ClassOf(graph.edge(to_storage).to) != NodeClass::kStorage) continue;
    for (const EdgeId to_block : graph.Outgoing(graph.edge(to_storage).to)) {
      const format::Node& block = graph.node(graph.edge(to_block).to);
      if (block.kind == format::NodeKind::kBlock && noted_.contains(block.id))
        return noted_.at(block.id);
    }
  }
  return nullptr;
}

void Owners::ReadGraph(NodeId block, BlockOwner& owner) const {
  const HolderGraph& graph = heap_.graph;
  uint64_t largest = 0;
  bool has_unknown_size = false;
  for (const NodeId tensor : TensorsOf(block)) {
    const format::Node& node = graph.node(tensor);
    if (node.size > largest) owner.shape = node.name;
    largest = std::max(largest, node.size);
    bool is_only_a_base = true;
    for (const EdgeId id : graph.Incoming(tensor)) {
      const format::Edge& edge = graph.edge(id);
      const bool from_meta = graph.ClassOf(edge.from) == NodeClass::kAutogradMeta;
      const bool from_twin = graph.IsPython(edge.from) && graph.Incoming(edge.from).size() == 1 &&
                             graph.edge(graph.Incoming(edge.from)[0]).from == tensor;
      if (owner.role == Role::kUnknown && heap_.objects.TypeOf(edge.from) == "AccumulateGrad")
        owner.is_leaf = true;
      is_only_a_base &= from_twin || (from_meta && !IsGrad(edge));
      if (!from_meta || !IsGrad(edge) || owner.role == Role::kWeight) continue;
      owner.role = Role::kGradient;
      for (const NodeId weight : Holders(edge.from, NodeClass::kTensor)) {
        if (const format::Owner* noted = NotedOwnerOfTensor(weight)) {
          owner.model = ModelOf(*noted);
          owner.name = noted->name;
        }
      }
    }
    if (is_only_a_base) continue;
    owner.viewed_bytes += node.size;
    has_unknown_size |= node.size == 0;
  }
  if (has_unknown_size) owner.viewed_bytes = 0;
  // Another library's array has the shape, and up to two parts between it and the block.
  std::vector<NodeId> parts = {block};
  for (int depth = 0; depth < 3 && owner.shape.empty(); ++depth) {
    for (const NodeId part : std::exchange(parts, {}))
      std::ranges::copy(Holders(part, NodeClass::kArray), std::back_inserter(parts));
    for (const NodeId part : parts) {
      if (owner.shape.empty()) owner.shape = graph.node(part).name;
    }
  }
}

void Owners::ReadStack(uint32_t stack, BlockOwner& owner) {
  const auto [entry, is_new] = guesses_.try_emplace(stack);
  if (is_new) {
    const format::Stack& record = heap_.stacks.RecordOf(stack);
    entry->second = GuessOwner(heap_.stacks.FramesOf(stack), record.model);
    entry->second.name = record.layer;
  }
  const BlockOwner& guess = entry->second;
  if (owner.role == Role::kUnknown) owner.role = guess.role;
  if (owner.model.empty()) owner.model = guess.model;
  if (owner.name.empty()) owner.name = guess.name;
}

BlockOwner Owners::Direct(const Survivor& survivor) {
  BlockOwner owner;
  if (const auto noted = noted_.find(survivor.block->id); noted != noted_.end()) {
    owner = {ModelOf(*noted->second), noted->second->name, noted->second->role};
  }
  if (survivor.node != kNone) ReadGraph(survivor.node, owner);
  ReadStack(survivor.block->stack, owner);
  return owner;
}

BlockOwner Owners::Of(const Survivor& survivor) {
  BlockOwner owner = Direct(survivor);
  if (owner.role == Role::kUnknown && owner.is_leaf) owner.role = Role::kWeight;
  if (owner.role == Role::kUnknown && survivor.node != kNone) {
    // Made outside any model and saved for backward: an input, unless it has a history of its own.
    for (const NodeId tensor : TensorsOf(survivor.node)) {
      if (Holders(tensor, NodeClass::kAutogradNode).empty()) continue;
      const std::span<const EdgeId> parts = heap_.graph.Outgoing(tensor);
      const bool has_history = std::any_of(parts.begin(), parts.end(), [&](EdgeId id) {
        return heap_.graph.ClassOf(heap_.graph.edge(id).to) == NodeClass::kAutogradMeta;
      });
      owner.role = has_history ? Role::kActivation : Role::kInput;
    }
  }
  // With several models in a fold, there is no telling whose state or input this is.
  const std::set<std::string>& models = models_by_fold_[survivor.fold];
  if (owner.model.empty() && owner.role != Role::kUnknown && models.size() == 1) {
    owner.model = *models.begin();
  }
  return owner;
}

}  // namespace vramtrace::analysis
