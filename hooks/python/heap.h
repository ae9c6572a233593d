// Python's half of the holder graph, read without collecting garbage or running Python code.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <unordered_map>

#include "hooks/python/api.h"
#include "tracker/snapshot/capture.h"

namespace vramtrace::python {

std::unique_ptr<snapshot::PythonHeap> OpenHeap(std::string& gap);

using snapshot::NodeId;

// The objects found so far, as nodes of the raw graph.
class ObjectGraph {
 public:
  ObjectGraph(snapshot::RawGraph& graph, size_t expected)
      : raw(graph), first_(graph.nodes.size()), nodes_(expected) {}

  // The object's node, which is made if it is new. kNoNode for an object that can hold no block.
  NodeId Add(Object* object);

  void Prefetch(const Object* object) const {
    __builtin_prefetch(object);
    nodes_.Prefetch(AddressOf(object));
  }

  // Adds an edge that accounts for one of the object's references. Its name is kept for later.
  void AddNamedEdge(NodeId from, Object* to, const std::string& name);

  // Adds the edges of every node so far, and of those that they lead to.
  void Traverse();

  snapshot::RawGraph& raw;
  std::vector<Object*> modules;  // Instances of torch.nn.Module.
  std::vector<Object*> optimizers;
  std::unordered_map<NodeId, std::unordered_multimap<uintptr_t, std::string>> edge_names;

 private:
  struct TypeTraits {
    bool is_plain = false;  // Its instances hold no references, as strings do.
    bool is_array = false;  // NumPy's, which has no tp_traverse.
    bool is_module = false;
    bool is_optimizer = false;
    size_t native_bytes = 0;  // How much of an instance belongs to an extension's C struct.
  };

  const TypeTraits& TraitsOf(const Type* type);
  void AddEdge(NodeId from, Object* to, format::Evidence evidence);
  void TraverseArray(NodeId id, Object* array);
  void TraverseObject(Object* object);
  void AddPendingEdges();

  NodeId first_;
  snapshot::AddressMap nodes_;
  snapshot::AddressMap types_;  // To indices of `traits_`.
  std::deque<TypeTraits> traits_;
  NodeId current_ = snapshot::kNoNode;
  // Edges wait here while their targets are fetched into the cache.
  std::vector<std::pair<NodeId, Object*>> pending_;
  bool has_failed_ = false;
};

// Adds the roots: modules, their classes, threads' and greenlets' frames, and the interpreter's
// state. The snapshot is for the thread `own`, or for the main one if that is null.
void AddRoots(ObjectGraph& graph, const Thread* own, std::span<Object* const> tracked);

}  // namespace vramtrace::python
