#include "tracker/shim/heap/holder_search.h"

#include <algorithm>
#include <array>
#include <functional>
#include <span>
#include <unordered_map>
#include <unordered_set>

#include "tracker/shim/arch/linux.h"
#include "tracker/shim/heap/libtorch_layout.h"
#include "tracker/shim/heap/malloc_facts.h"
#include "tracker/shim/runtime/safe_read.h"

namespace vramtrace::heap {
namespace {

using format::Evidence;
using format::NodeClass;
using format::NodeKind;
using Edges = std::vector<RawEdge>;

// What a chunk's first words say of it.
struct ChunkHeader {
  const DynamicType* type = nullptr;
  NodeClass node_class = NodeClass::kOther;
  int64_t strong = -1;
  uint32_t weak = 0;
};

bool IsSure(const RawEdge& edge) {
  return edge.evidence != Evidence::kScanned && edge.evidence != Evidence::kLeftover;
}

class HolderSearch {
 public:
  HolderSearch(const RawGraph& graph, Rtti& rtti) : graph_(graph), rtti_(rtti) {
    starts_.resize(graph.nodes.size() + 2);
    for (size_t i = 0; i < graph.edges.size(); ++i) ++starts_[graph.edges[i].to + 2];
    for (size_t i = 2; i < starts_.size(); ++i) starts_[i] += starts_[i - 1];
    incoming_.resize(graph.edges.size());
    for (uint32_t i = 0; i < graph.edges.size(); ++i)
      incoming_[starts_[graph.edges[i].to + 1]++] = i;
    for (NodeId id = 0; id < graph.nodes.size(); ++id) {
      const auto is_base = [&](uint32_t index) { return IsBaseOfMapping(graph.edges[index]); };
      if (graph.nodes[id].is_unclaimed && std::ranges::none_of(Incoming(id), is_base))
        unowned_mappings_.insert(id);
    }
    for (const Region& region : graph.regions) {
      if (region.is_object && graph.nodes[region.node].kind == NodeKind::kPython)
        wrappers_[region.base] = region.node;
    }
  }

  Edges HoldersOf(NodeId id) {
    Edges edges;
    for (const uint32_t index : Incoming(id)) {
      if (!IsLive(graph_.edges[index]) || IsInTableOfInstances(graph_.edges[index])) continue;
      RawEdge& edge = edges.emplace_back(graph_.edges[index]);
      if (const NodeId nurse = NurseOf(edge); nurse != kNoNode) edge.from = nurse;
      // What a vector has in use was written there, however large its storage is.
      if (edge.evidence == Evidence::kLeftover && graph_.nodes[edge.from].IsVectorStorage())
        edge.evidence = Evidence::kScanned;
    }
    const RawNode& node = graph_.nodes[id];
    if (node.is_unclaimed) {
      std::erase_if(edges, [&](const RawEdge& edge) { return !IsBaseOfMapping(edge); });
    } else if (node.kind == NodeKind::kPython) {
      JudgePython(id, edges);
    } else if (node.kind != NodeKind::kNative) {
      JudgeBlock(edges);
    } else if (const ChunkHeader chunk = Read(id); chunk.strong >= 0) {
      JudgeCounted(id, chunk, edges);
    } else {
      JudgeUncounted(id, chunk, edges);
    }
    return edges;
  }

  format::Node Describe(NodeId id) {
    if (const auto known = graph_.records.find(id); known != graph_.records.end()) {
      return known->second;
    }
    const RawNode& raw = graph_.nodes[id];
    if (raw.kind == NodeKind::kPython) return {.kind = raw.kind};
    if (raw.kind == NodeKind::kBlock) return {.kind = raw.kind, .id = raw.first, .size = raw.size};
    const ChunkHeader chunk = Read(id);
    format::Node node{.node_class = chunk.node_class,
                      .type = chunk.type != nullptr ? chunk.type->name : "",
                      .size = raw.size,
                      .strong = chunk.strong,
                      .weak = chunk.weak};
    if (chunk.type != nullptr && chunk.type->holds_object) node.object_class = ClassOf(id);
    if (chunk.node_class == NodeClass::kTensor) {
      const TensorShape shape = ShapeOfTensor(raw.address).value_or(TensorShape{});
      node.name = shape.text;
      node.size = shape.bytes;
    }
    return node;
  }

 private:
  std::span<const uint32_t> Incoming(NodeId id) const {
    return {incoming_.data() + starts_[id], incoming_.data() + starts_[id + 1]};
  }

  const RawEdge* FindEdge(NodeId from, NodeId to) const {
    for (const uint32_t index : Incoming(to)) {
      if (graph_.edges[index].from == from) return &graph_.edges[index];
    }
    return nullptr;
  }

  ChunkHeader Read(NodeId id) {
    const RawNode& node = graph_.nodes[id];
    const DynamicType* type = node.kind == NodeKind::kNative ? rtti_.TypeOf(node.first) : nullptr;
    // A vector's storage starts with its first element, whose type is not the chunk's.
    if (type == nullptr || type->offset_to_top != 0 || node.IsVectorStorage()) return {};
    ChunkHeader chunk{type, type->node_class};
    if (type->node_class != NodeClass::kControlBlock && type->counted_base < 0) return chunk;
    const uint64_t counts =
        type->counted_base > 0 ? SafeWord(node.address + type->counted_base + 8) : node.second;
    if (counts == 0) return chunk;  // It has counts, but is not owned through them.
    chunk.strong = static_cast<uint32_t>(counts);
    const auto weak = static_cast<uint32_t>((counts & ~kHasPythonObject) >> 32);
    chunk.weak = weak - std::min<uint32_t>(weak, chunk.strong > 0 ? 1 : 0);
    return chunk;
  }

  // The type of a chunk, or of the object that it owns if it is a control block.
  const DynamicType* ObjectTypeOf(NodeId id) {
    const ChunkHeader chunk = Read(id);
    if (chunk.node_class != NodeClass::kControlBlock) return chunk.type;
    const auto words =
        SafeLoad<std::array<uintptr_t, 2>>(graph_.nodes[id].address + kObjectInControlBlock);
    if (!words) return nullptr;
    if (chunk.type->holds_object) return rtti_.TypeOf((*words)[0]);
    for (const uintptr_t word : *words) {  // A deleter may come before the pointer.
      if (const DynamicType* type = rtti_.TypeOf(SafeWord(word))) return type;
    }
    return nullptr;
  }

  NodeClass ClassOf(NodeId id) {
    const DynamicType* type = ObjectTypeOf(id);
    return type != nullptr ? type->node_class : NodeClass::kOther;
  }

  // Whether the edge shows that the program owns an anonymous mapping: it keeps the base address. A
  // word on a stack does not count, since the driver or the shim may have left it.
  bool IsBaseOfMapping(const RawEdge& edge) const {
    const RawNode& source = graph_.nodes[edge.from];
    return edge.target_offset % arch::kPageBytes == 0 && edge.evidence != Evidence::kLeftover &&
           !source.is_unclaimed && source.kind != NodeKind::kNativeFrame;
  }

  // False for words past a vector's size, and for those in mappings that the program does not own.
  bool IsLive(const RawEdge& edge) const {
    const RawNode& source = graph_.nodes[edge.from];
    if (source.is_unclaimed) return !unowned_mappings_.contains(edge.from);
    return source.kind != NodeKind::kNative || edge.offset < source.used;
  }

  // pybind11 keeps a hash table from each wrapped C++ object to its Python wrapper, and owns
  // neither. A node of it has a link, the object and the wrapper, whose first field is the object.
  bool IsInTableOfInstances(const RawEdge& edge) const {
    constexpr size_t kNodeBytes = 24;
    constexpr size_t kWrapperField = 16;
    const RawNode& source = graph_.nodes[edge.from];
    if (source.kind != NodeKind::kNative || source.size != kNodeBytes || edge.offset == 0 ||
        source.IsVectorStorage())
      return false;
    const uintptr_t wrapper = SafeWord(source.address + kWrapperField);
    return wrappers_.contains(wrapper) && SafeWord(wrapper + kWrapperField) == source.second;
  }

  // Its keep_alive has a table from a wrapper, the nurse, to a vector of those that must live as
  // long. They go when the nurse does, so that is their holder.
  NodeId NurseOf(const RawEdge& edge) const {
    constexpr size_t kNodeBytes = 40;
    constexpr size_t kVectorField = 16;
    const RawNode& source = graph_.nodes[edge.from];
    const RawNode& vector = graph_.nodes[edge.to];
    if (source.kind != NodeKind::kNative || source.size != kNodeBytes ||
        edge.offset != kVectorField || !vector.IsVectorStorage() ||
        !wrappers_.contains(vector.first))
      return kNoNode;
    const auto nurse = wrappers_.find(source.second);
    return nurse != wrappers_.end() ? nurse->second : kNoNode;
  }

  static void KeepSureIfAny(Edges& edges) {
    if (std::any_of(edges.begin(), edges.end(), IsSure)) std::erase_if(edges, std::not_fn(IsSure));
  }

  // A pointer into the middle is most often a cursor or a link back, not what keeps the memory.
  // A holder's own cursors stay, since they say which of a container's slots are in use.
  template <class IsStart>
  static void KeepStartsIfAny(Edges& edges, const IsStart& is_start) {
    std::unordered_set<NodeId> holders;
    for (const RawEdge& edge : edges) {
      if (is_start(edge)) holders.insert(edge.from);
    }
    if (holders.empty()) return;
    std::erase_if(edges, [&](const RawEdge& edge) { return !holders.contains(edge.from); });
  }

  // A StorageImpl that owns the block rules out every merely scanned pointer to it. A slice of
  // that storage owns all of the block too, which ties the slice's tensors to it.
  void JudgeBlock(Edges& edges) {
    for (RawEdge& edge : edges) {
      const uintptr_t source = graph_.nodes[edge.from].address;
      if (edge.offset != kStorageData || Read(edge.from).node_class != NodeClass::kStorage)
        continue;
      if (IsSliceOfStorage(source, rtti_)) edge.target_offset = 0;
      if (edge.target_offset == 0 && SafeWord(source + kStorageContext) != 0)
        edge.evidence = Evidence::kExact;
    }
    KeepSureIfAny(edges);
    // A pointer into the middle may be all that a pool keeps, but is more often an old argument.
    for (RawEdge& edge : edges) {
      if (edge.target_offset != 0) edge.evidence = Evidence::kLeftover;
    }
  }

  // Such as MulBackward1. Its fields own only vectors and objects with a vtable, but the padding of
  // a Scalar in it may have an old word that points to anything.
  bool IsOperatorsNode(NodeId id) {
    const DynamicType* type = ObjectTypeOf(id);
    return type != nullptr && type->name.starts_with("N5torch8autograd9generated");
  }

  // For a chunk with no reference count: prefers exact edges, and then pointers to its start.
  void JudgeUncounted(NodeId id, const ChunkHeader& chunk, Edges& edges) {
    const bool is_plain = chunk.type == nullptr && !graph_.nodes[id].IsVectorStorage();
    std::erase_if(edges, [&](const RawEdge& edge) {
      return edge.from == id || (is_plain && !IsSure(edge) && IsOperatorsNode(edge.from));
    });
    for (RawEdge& edge : edges) {
      if (edge.target_offset != 0) continue;
      const ChunkHeader source = Read(edge.from);
      const bool is_shared =
          source.node_class == NodeClass::kControlBlock && !source.type->holds_object;
      const bool is_meta =
          source.node_class == NodeClass::kTensor && chunk.node_class == NodeClass::kAutogradMeta;
      if (is_shared || is_meta) edge.evidence = Evidence::kExact;
    }
    KeepSureIfAny(edges);
    const uintptr_t address = graph_.nodes[id].address;
    KeepStartsIfAny(edges, [&](const RawEdge& edge) {
      if (edge.target_offset == 0) return true;
      if (chunk.type == nullptr) return false;
      const DynamicType* base = rtti_.TypeOf(SafeWord(address + edge.target_offset));
      return base != nullptr && base->offset_to_top == -int64_t{edge.target_offset};
    });
  }

  // Whether the chunk is an autograd node, or a vector of one.
  bool IsInAutogradNode(NodeId id) {
    if (!graph_.nodes[id].IsVectorStorage()) return ClassOf(id) == NodeClass::kAutogradNode;
    const std::span<const uint32_t> incoming = Incoming(id);
    return std::any_of(incoming.begin(), incoming.end(), [&](uint32_t index) {
      const RawEdge& edge = graph_.edges[index];
      return edge.evidence == Evidence::kExact && ClassOf(edge.from) == NodeClass::kAutogradNode;
    });
  }

  enum class Owns { kNo, kPerhaps, kYes };

  // What LibTorch's classes are known to keep of one another.
  Owns KnownOwnership(NodeId from, NodeId to, const DynamicType& target) {
    const NodeClass source = Read(from).node_class;
    const NodeClass kind = target.node_class;
    if (kind != NodeClass::kTensor && kind != NodeClass::kStorage &&
        kind != NodeClass::kAutogradNode) {
      return Owns::kPerhaps;
    }
    if (graph_.nodes[from].kind == NodeKind::kPython) {
      // A Python wrapper only borrows a C++ object that owns the wrapper. Before LibTorch 2.10 a
      // flag in the pointer back says so, and a PyNode always does.
      const RawEdge* back = graph_.nodes[from].second > 0 ? FindEdge(to, from) : nullptr;
      const bool is_twin = (graph_.nodes[to].second & kHasPythonObject) != 0;
      const bool is_python_node = target.name == "N5torch8autograd6PyNodeE";
      const bool borrows = (back != nullptr && back->target_offset == 1) ||
                           (is_python_node && !is_twin && Read(to).weak > 0);
      return borrows ? Owns::kNo : Owns::kYes;
    }
    if (kind == NodeClass::kStorage) {
      const bool is_slice =
          source == NodeClass::kStorage &&
          SafeWord(graph_.nodes[from].address + kStorageContext) == graph_.nodes[to].address;
      return source == NodeClass::kTensor || is_slice ? Owns::kYes : Owns::kPerhaps;
    }
    if (source == NodeClass::kAutogradMeta) {
      return target.name == "N5torch8autograd14AccumulateGradE" ? Owns::kNo : Owns::kYes;
    }
    if (!IsInAutogradNode(from)) return Owns::kPerhaps;
    // A node's pointers to itself, and to its own control block, are weak.
    return from == to || (kind == NodeClass::kAutogradNode && Read(from).strong < 0 &&
                          !graph_.nodes[from].IsVectorStorage() && FindEdge(to, from) != nullptr)
               ? Owns::kNo
               : Owns::kYes;
  }

  // For an object with a reference count: exact edges that use up the count rule out the others.
  void JudgeCounted(NodeId id, const ChunkHeader& chunk, Edges& edges) {
    const DynamicType* object = ObjectTypeOf(id);
    Edges kept;
    for (RawEdge edge : edges) {
      if (edge.target_offset != 0 && edge.target_offset != chunk.type->counted_base) continue;
      const Owns owns = object != nullptr ? KnownOwnership(edge.from, id, *object) : Owns::kPerhaps;
      if (owns == Owns::kYes) edge.evidence = Evidence::kExact;
      if (owns != Owns::kNo) kept.push_back(edge);
    }
    edges = std::move(kept);
    // An autograd node may have an old word in a field that it does not use: LibTorch copies empty
    // optionals from the stack, and after a late import no node was cleared. So its words give way
    // where other holders use up the count.
    const auto may_be_old = [&](const RawEdge& edge) {
      const DynamicType* source = ObjectTypeOf(edge.from);
      return source != nullptr && source->node_class == NodeClass::kAutogradNode &&
             (is_attached_late || source->name != "N5torch8autograd14AccumulateGradE");
    };
    const auto is_other_holder = [&](const RawEdge& edge) {
      return (IsSure(edge) || graph_.nodes[edge.from].IsVectorStorage()) && !may_be_old(edge);
    };
    if ((is_attached_late && std::ranges::count_if(edges, IsSure) > chunk.strong) ||
        (chunk.node_class == NodeClass::kTensor &&
         std::ranges::count_if(edges, is_other_holder) >= chunk.strong)) {
      for (RawEdge& edge : edges) {
        if (may_be_old(edge)) edge.evidence = Evidence::kLeftover;
      }
    }
    if (std::count_if(edges.begin(), edges.end(), IsSure) >= chunk.strong) KeepSureIfAny(edges);
  }

  // Keeps scanned edges to a Python object only while they could explain its reference count. A
  // twin is a TensorImpl or StorageImpl and its Python wrapper, which point to each other.
  void JudgePython(NodeId id, Edges& edges) {
    auto unexplained = static_cast<int64_t>(graph_.nodes[id].second);
    // Exact edges explain all its references, so it has no scanned ones.
    if (unexplained <= 0) return;
    std::vector<NodeId> sure_sources;
    for (const RawEdge& edge : edges) {
      if (IsSure(edge)) sure_sources.push_back(edge.from);
    }
    std::sort(sure_sources.begin(), sure_sources.end());
    std::erase_if(edges, [&](RawEdge& edge) {
      if (IsSure(edge)) return false;
      if (std::binary_search(sure_sources.begin(), sure_sources.end(), edge.from)) return true;
      const ChunkHeader source = Read(edge.from);
      const bool keeps_twin =
          source.strong > 0 && (graph_.nodes[edge.from].second & kHasPythonObject) != 0;
      const bool is_old_twin =
          source.node_class == NodeClass::kTensor || source.node_class == NodeClass::kStorage;
      if ((!keeps_twin && !is_old_twin) || FindEdge(id, edge.from) == nullptr) {
        return edge.target_offset != 0 || IsOperatorsNode(edge.from);
      }
      if (keeps_twin ? source.strong == 1 : edge.target_offset == 0) return true;
      edge.evidence = Evidence::kTwin;
      --unexplained;
      return false;
    });
    if (unexplained <= 0) std::erase_if(edges, std::not_fn(IsSure));
  }

  const RawGraph& graph_;
  Rtti& rtti_;
  std::vector<uint32_t> starts_;                    // Where each node's part of `incoming_` begins.
  std::vector<uint32_t> incoming_;                  // Indices of edges.
  std::unordered_set<NodeId> unowned_mappings_;     // Mappings that the program has no address of.
  std::unordered_map<uintptr_t, NodeId> wrappers_;  // The Python objects that have native fields.
};

}  // namespace

std::vector<NodeId> KeepHolders(const RawGraph& graph, Rtti& rtti, format::Snapshot& snapshot,
                                NodeId subject) {
  HolderSearch search(graph, rtti);
  std::vector<NodeId> kept;
  std::vector<NodeId> number(graph.nodes.size(), kNoNode);
  const auto keep = [&](NodeId id) {
    if (number[id] == kNoNode) {
      number[id] = kept.size();
      kept.push_back(id);
    }
    return number[id];
  };
  for (NodeId id = 0; id < graph.target_count; ++id) keep(id);
  if (subject != kNoNode) keep(subject);
  // All frames are kept, in order, since what a frame holds may depend on the call that it makes.
  // Python's say which statements have not finished.
  for (NodeId id = 0; id < graph.nodes.size(); ++id) {
    const NodeKind kind = graph.nodes[id].kind;
    if (kind == NodeKind::kNativeFrame || kind == NodeKind::kPythonFrame) keep(id);
  }
  for (NodeId next = 0; next < kept.size(); ++next) {
    snapshot.nodes.push_back(search.Describe(kept[next]));
    if (format::IsRoot(graph.nodes[kept[next]].kind)) continue;
    for (const RawEdge& edge : search.HoldersOf(kept[next])) {
      const bool from_frame = graph.nodes[edge.from].kind == NodeKind::kNativeFrame;
      snapshot.edges.push_back(
          {.from = keep(edge.from),
           .to = next,
           .evidence = edge.evidence,
           .offset = from_frame ? int64_t{static_cast<int32_t>(edge.offset)} : int64_t{edge.offset},
           .target_offset = edge.target_offset,
           .in_register = edge.in_register});
    }
  }
  // Where the shape lies is learned from a tensor of several elements, so earlier scalars lack it.
  for (NodeId id = 0; id < kept.size(); ++id) {
    if (snapshot.nodes[id].node_class == NodeClass::kTensor && snapshot.nodes[id].name.empty())
      snapshot.nodes[id] = search.Describe(kept[id]);
  }
  return kept;
}

}  // namespace vramtrace::heap
