#include "tracker/analysis/leaks/ownership.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>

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

Ownership GuessOwnership(const std::vector<Frame>& frames, std::string model) {
  Role role = Role::kUnknown;
  bool is_beneath_user = false;
  const bool has_python_model = !model.empty();
  for (const Frame& frame : frames) {
    // Operators have functions called forward too, so only the user's and a module's count.
    const Role found =
        role == Role::kUnknown ? rules::RoleOfFrame(frame.function, frame.file) : role;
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

Owners::Owners(Scene& scene, const std::vector<Leak>& leaks) : scene_(scene) {
  for (const format::Owner& owner : scene.snapshot.owners) noted_[owner.block] = &owner;
  for (const Leak& leak : leaks) {
    for (const Survivor& survivor : leak.blocks) {
      const Ownership ownership = Direct(survivor);
      if (ownership.role == Role::kWeight && !ownership.model.empty()) {
        models_by_fold_[survivor.fold].insert(ownership.model);
      }
    }
  }
}

std::vector<NodeId> Owners::Holders(NodeId id, NodeClass node_class) const {
  std::vector<NodeId> holders;
  for (const EdgeId edge : scene_.graph.Incoming(id)) {
    const NodeId from = scene_.graph.edge(edge).from;
    if (scene_.graph.ClassOf(from) == node_class) holders.push_back(from);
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
  const HolderGraph& graph = scene_.graph;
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

void Owners::ReadGraph(NodeId block, Ownership& ownership) const {
  const HolderGraph& graph = scene_.graph;
  uint64_t largest = 0;
  bool has_unknown_size = false;
  for (const NodeId tensor : TensorsOf(block)) {
    const format::Node& node = graph.node(tensor);
    if (node.size > largest) ownership.shape = node.name;
    largest = std::max(largest, node.size);
    bool is_only_a_base = true;
    for (const EdgeId id : graph.Incoming(tensor)) {
      const format::Edge& edge = graph.edge(id);
      const bool from_meta = graph.ClassOf(edge.from) == NodeClass::kAutogradMeta;
      const bool from_twin = graph.IsPython(edge.from) && graph.Incoming(edge.from).size() == 1 &&
                             graph.edge(graph.Incoming(edge.from)[0]).from == tensor;
      if (ownership.role == Role::kUnknown && scene_.namer.TypeOf(edge.from) == "AccumulateGrad")
        ownership.is_leaf = true;
      is_only_a_base &= from_twin || (from_meta && edge.offset != kGradOffset);
      if (!from_meta || edge.offset != kGradOffset || ownership.role == Role::kWeight) continue;
      ownership.role = Role::kGradient;
      for (const NodeId weight : Holders(edge.from, NodeClass::kTensor)) {
        if (const format::Owner* owner = NotedOwnerOfTensor(weight)) {
          ownership.model = ModelOf(*owner);
          ownership.name = owner->name;
        }
      }
    }
    if (is_only_a_base) continue;
    ownership.viewed_bytes += node.size;
    has_unknown_size |= node.size == 0;
  }
  if (has_unknown_size) ownership.viewed_bytes = 0;
}

void Owners::ReadStack(uint32_t stack, Ownership& ownership) {
  const auto [entry, is_new] = guesses_.try_emplace(stack);
  if (is_new) {
    const format::Stack& record = scene_.stacks.RecordOf(stack);
    entry->second = GuessOwnership(scene_.stacks.FramesOf(stack), record.model);
    entry->second.name = record.layer;
  }
  const Ownership& guess = entry->second;
  if (ownership.role == Role::kUnknown) ownership.role = guess.role;
  if (ownership.model.empty()) ownership.model = guess.model;
  if (ownership.name.empty()) ownership.name = guess.name;
}

Ownership Owners::Direct(const Survivor& survivor) {
  Ownership ownership;
  if (const auto noted = noted_.find(survivor.block->id); noted != noted_.end()) {
    ownership = {ModelOf(*noted->second), noted->second->name, noted->second->role};
  }
  if (survivor.node != kNone) ReadGraph(survivor.node, ownership);
  ReadStack(survivor.block->stack, ownership);
  return ownership;
}

Ownership Owners::Of(const Survivor& survivor) {
  Ownership ownership = Direct(survivor);
  if (ownership.role == Role::kUnknown && ownership.is_leaf) ownership.role = Role::kWeight;
  if (ownership.role == Role::kUnknown && survivor.node != kNone) {
    // Made outside any model and saved for backward: an input, unless it has a history of its own.
    for (const NodeId tensor : TensorsOf(survivor.node)) {
      if (Holders(tensor, NodeClass::kAutogradNode).empty()) continue;
      const std::span<const EdgeId> parts = scene_.graph.Outgoing(tensor);
      const bool has_history = std::any_of(parts.begin(), parts.end(), [&](EdgeId id) {
        return scene_.graph.ClassOf(scene_.graph.edge(id).to) == NodeClass::kAutogradMeta;
      });
      ownership.role = has_history ? Role::kActivation : Role::kInput;
    }
  }
  // With several models in a fold, there is no telling whose state or input this is.
  const std::set<std::string>& models = models_by_fold_[survivor.fold];
  if (ownership.model.empty() && ownership.role != Role::kUnknown && models.size() == 1) {
    ownership.model = *models.begin();
  }
  return ownership;
}

}  // namespace vramtrace::analysis
