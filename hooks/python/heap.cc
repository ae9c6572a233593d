#include "hooks/python/heap.h"

#include <unistd.h>

#include <algorithm>

#include "hooks/python/builtins.h"
#include "hooks/python/destroying.h"
#include "hooks/python/edge_names.h"
#include "hooks/python/gil_proxy.h"
#include "hooks/python/models.h"
#include "hooks/python/objects.h"
#include "tracker/format/destroying.h"

namespace vramtrace::python {
namespace {

using format::Evidence;
using format::NodeKind;
using snapshot::kNoNode;

// The start of NumPy's PyArrayObject, the same in 1 and 2.
struct Array : Object {
  char* data;
  int dimensions;
  ssize_t* sizes;
  ssize_t* strides;
  Object* base;
  Object* data_type;
  int flags;
};
constexpr int kOwnsData = 4;
constexpr size_t kDataTypeLetter = 25;
constexpr size_t kDigitCount = 16;
constexpr size_t kListItems = 24;
constexpr size_t kDictKeys = 32;
constexpr size_t kLargestPooled = 10;  // A list or dict with no more items has none from malloc.
constexpr size_t kPrefetchDistance = 16;

// The flag is a byte near the start of the data type in NumPy 1, and a word further on in NumPy 2.
bool HasObjectFields(const Array& array) {
  const auto old_flags = FieldOf<uint8_t>(array.data_type, kDataTypeLetter + 2);
  return ((old_flags != 0 ? old_flags : FieldOf<uint64_t>(array.data_type, 32)) & 1) != 0;
}

class Heap : public snapshot::PythonHeap {
 public:
  Heap(const Thread* own, pid_t own_id) : own_(own), own_id_(own_id) {}

  void AddTo(snapshot::RawGraph& raw) override {
    raw.interpreter = stack::CurrentModules()->Find(AddressOf(py.Py_IncRef))->range;
    raw.opaque_types = {AddressOf(py.PyBytes_Type), AddressOf(py.PyUnicode_Type),
                        AddressOf(py.PyCode_Type)};
    graph_.emplace(raw, tracked_.size() * 5 / 4);
    first_tracked_ = raw.nodes.size();
    for (size_t i = 0; i < tracked_.size(); ++i) {
      graph_->Prefetch(tracked_[std::min(i + kPrefetchDistance, tracked_.size() - 1)]);
      graph_->Add(tracked_[i]);
    }
    end_tracked_ = raw.nodes.size();
    AddRoots(*graph_, own_, tracked_);
    graph_->Traverse();
    for (NodeId id = first_tracked_; id < raw.nodes.size(); ++id) {
      const snapshot::RawNode& node = raw.nodes[id];
      if (node.kind == NodeKind::kPython && static_cast<int64_t>(node.second) > 0) {
        raw.held_unseen.Add(node.address, id);
      }
    }
    // This may give objects a __dict__, so it waits until their references have been counted.
    TakeCensus(graph_->modules, graph_->optimizers);
  }

  void Describe(const snapshot::RawGraph& raw, std::span<const NodeId> raw_ids,
                format::Snapshot& snapshot) override {
    for (size_t i = 0; i < raw_ids.size(); ++i) {
      snapshot.nodes[i].is_tracked = raw_ids[i] >= first_tracked_ && raw_ids[i] < end_tracked_;
    }
    NameObjects(*graph_, raw_ids, snapshot);
    if (!raw_ids.empty() && (IsCollecting() || IsAnotherThreadDestroying(raw, tracked_, own_id_)))
      snapshot.nodes.push_back({.kind = NodeKind::kInterpreter, .name = format::kDestroying});
  }

  // The GIL keeps the objects.
  bool ListTrackedObjects() {
    tracked_ = TrackedObjects();
    return !tracked_.empty();
  }

 private:
  const Thread* own_;
  pid_t own_id_;
  QuietScope quiet_;
  std::vector<Object*> tracked_;
  std::optional<ObjectGraph> graph_;
  NodeId first_tracked_ = 0;
  NodeId end_tracked_ = 0;
};

std::unique_ptr<snapshot::PythonHeap> OpenWithGil(const Thread* own, pid_t own_id,
                                                  std::string& gap) {
  auto heap = std::make_unique<Heap>(own, own_id);
  if (heap->ListTrackedObjects()) return heap;
  gap = "the collector's lists of objects could not be read";
  return nullptr;
}

// For a thread that does not hold the GIL.
struct ProxiedHeap : snapshot::PythonHeap {
  ~ProxiedHeap() override {
    if (heap) proxy->Run([&] { heap.reset(); });
  }
  void AddTo(snapshot::RawGraph& raw) override {
    proxy->Run([&] { heap->AddTo(raw); });
  }
  void Describe(const snapshot::RawGraph& raw, std::span<const NodeId> raw_ids,
                format::Snapshot& snapshot) override {
    proxy->Run([&] { heap->Describe(raw, raw_ids, snapshot); });
  }

  std::unique_ptr<GilProxy> proxy = GilProxy::Acquire();
  std::unique_ptr<snapshot::PythonHeap> heap;
};

}  // namespace

std::unique_ptr<snapshot::PythonHeap> OpenHeap(std::string& gap) {
  if (!IsRunning()) {
    gap = "Python was not running";
    return nullptr;
  }
  const Thread* own = py.PyGILState_GetThisThreadState();
  const pid_t own_id = gettid();
  if (own != nullptr && own == py.thread_with_gil()) return OpenWithGil(own, own_id, gap);
  auto proxied = std::make_unique<ProxiedHeap>();
  if (!proxied->proxy) {
    gap = "another thread would not let go of Python's GIL";
    return nullptr;
  }
  proxied->proxy->Run([&] { proxied->heap = OpenWithGil(own, own_id, gap); });
  return proxied->heap ? std::move(proxied) : nullptr;
}

const ObjectGraph::TypeTraits& ObjectGraph::TraitsOf(const Type* type) {
  if (const NodeId known = types_.Find(AddressOf(type)); known != kNoNode) return traits_[known];
  constexpr uint64_t kHasCollector = 1 << 14;
  TypeTraits traits{.is_array = FindBase(type, "numpy.ndarray") != nullptr,
                    .is_module = FindBase(type, "Module") != nullptr,
                    .is_optimizer = FindBase(type, "Optimizer") != nullptr};
  for (const Type* base = type; base != nullptr && traits.native_bytes == 0; base = base->base) {
    // A base's dealloc is the mark of an extension. ctypes, built in or not, holds addresses too.
    if (!raw.interpreter.Contains(AddressOf(base->dealloc)) || base == py.PyCapsule_Type ||
        std::string_view(base->name) == "_ctypes._CData") {
      traits.native_bytes = base->basic_size;
    }
  }
  traits.is_plain = (type->flags & kHasCollector) == 0 && traits.native_bytes <= sizeof(Object);
  types_.Add(AddressOf(type), traits_.size());
  return traits_.emplace_back(traits);
}

NodeId ObjectGraph::Add(Object* object) {
  // A static type that is not ready yet has no type.
  if (object == nullptr || object->type == nullptr || object->type == py.PyUnicode_Type)
    return kNoNode;
  NodeId id = nodes_.Find(AddressOf(object));
  if (id != kNoNode) return id;
  NodeId addressed = kNoNode;
  if (object->type == py.PyLong_Type && FieldOf<ssize_t>(object, kDigitCount) > 1) {
    // An integer is how Python holds an address from ctypes or cuda-python.
    int overflow = 0;
    addressed = raw.targets.Find(py.PyLong_AsLongLongAndOverflow(object, &overflow));
  }
  const bool is_static_type =
      Has(object, kTypeSubclass) && (static_cast<Type*>(object)->flags & kHeapType) == 0;
  if (addressed == kNoNode && (is_static_type || TraitsOf(object->type).is_plain)) return kNoNode;
  // From 3.14 the count's upper half holds flags.
  const uint64_t count = static_cast<uint32_t>(object->references);
  id = raw.Add(snapshot::RawNode{
      .address = AddressOf(object), .first = count, .second = count, .kind = NodeKind::kPython});
  nodes_.Add(AddressOf(object), id);
  if (addressed != kNoNode) raw.edges.push_back({.from = id, .to = addressed});
  return id;
}

void ObjectGraph::AddEdge(NodeId from, Object* to, Evidence evidence) {
  const NodeId target = Add(to);
  if (target == kNoNode || raw.nodes[target].kind != NodeKind::kPython) return;
  --raw.nodes[target].second;
  raw.edges.push_back({.from = from, .to = target, .evidence = evidence});
}

void ObjectGraph::AddNamedEdge(NodeId from, Object* to, const std::string& name) {
  AddEdge(from, to, Evidence::kExact);
  edge_names[from].emplace(AddressOf(to), name);
}

void ObjectGraph::TraverseArray(NodeId id, Object* object) {
  const auto& array = *static_cast<const Array*>(object);
  if (array.base != nullptr) AddNamedEdge(id, array.base, ".base");
  if ((array.flags & kOwnsData) == 0 || array.data_type == nullptr) return;
  const uintptr_t data = AddressOf(array.data);
  raw.opaque_data.push_back(data);
  size_t count = 1;
  for (int i = 0; i < array.dimensions; ++i) count *= array.sizes[i];
  const auto letter = FieldOf<char>(array.data_type, kDataTypeLetter);
  if (letter == 'O') {
    for (size_t i = 0; i < count; ++i) AddEdge(id, FieldOf(array.data, i * 8), Evidence::kExact);
  } else if (letter == 'V' && HasObjectFields(array)) {
    // Records are packed, so a field may start at any byte.
    size_t bytes = 0;
    for (int i = 0; i < array.dimensions; ++i)
      bytes = std::max<size_t>(bytes, array.sizes[i] * array.strides[i]);
    for (size_t at = 0; count != 0 && at + 8 <= bytes; ++at) {
      const NodeId target = nodes_.Find(Load(data + at));
      if (target != kNoNode) AddEdge(id, FieldOf(array.data, at), Evidence::kExact);
    }
  }
}

void ObjectGraph::TraverseObject(Object* object) {
  const Visitor visit = [](Object* referent, void* argument) {
    auto& graph = *static_cast<ObjectGraph*>(argument);
    try {  // Nothing may be thrown through the interpreter's frames.
      graph.Prefetch(referent);
      graph.pending_.emplace_back(graph.current_, referent);
      if (graph.pending_.size() == 4 * kPrefetchDistance) graph.AddPendingEdges();
    } catch (const std::bad_alloc&) {
      graph.has_failed_ = true;
    }
    return graph.has_failed_ ? -1 : 0;
  };
  if (py.PyObject_IS_GC(object) != 0 && object->type->traverse != nullptr) {
    object->type->traverse(object, visit, this);
  }
  if (has_failed_) throw std::bad_alloc();

  const TypeTraits& traits = TraitsOf(object->type);
  if (traits.is_module) modules.push_back(object);
  if (traits.is_optimizer) optimizers.push_back(object);
  if (Has(object, kListSubclass | kDictSubclass) && FieldOf<size_t>(object, 16) > kLargestPooled) {
    raw.opaque_data.push_back(
        FieldOf<uintptr_t>(object, Has(object, kListSubclass) ? kListItems : kDictKeys));
  }
  if (traits.is_array) {
    TraverseArray(current_, object);
  } else if (traits.native_bytes > sizeof(Object) && !Has(object, kTypeSubclass)) {
    const uintptr_t address = AddressOf(object);
    raw.regions.push_back({.node = current_,
                           .range = {address + sizeof(Object), address + traits.native_bytes},
                           .base = address,
                           .is_object = true});
  }
}

void ObjectGraph::AddPendingEdges() {
  for (const auto& [from, to] : pending_) AddEdge(from, to, Evidence::kTraversed);
  pending_.clear();
}

void ObjectGraph::Traverse() {
  for (current_ = first_; current_ < raw.nodes.size(); ++current_) {
    const size_t ahead = std::min(current_ + kPrefetchDistance, raw.nodes.size() - 1);
    __builtin_prefetch(reinterpret_cast<const void*>(raw.nodes[ahead].address));
    const snapshot::RawNode& node = raw.nodes[current_];
    if (node.kind == NodeKind::kPython || node.kind == NodeKind::kPythonRoot) {
      TraverseObject(reinterpret_cast<Object*>(node.address));
    }
    if (current_ + 1 == raw.nodes.size()) AddPendingEdges();
  }
}

}  // namespace vramtrace::python
