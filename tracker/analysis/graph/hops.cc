#include "tracker/analysis/graph/hops.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "tracker/analysis/result/libtorch_tables.h"

namespace vramtrace::analysis {
namespace {

using format::NodeClass;
using format::NodeKind;
using References = std::vector<Reference>;

constexpr size_t kLongestPath = 20;  // Steps. More would not fit on a screen.
constexpr size_t kStepsBeforeOmission = 13;

References ReferencesOf(const HolderGraph& graph, EdgeId id) {
  References references;
  if (auto python = format::DecodePythonEdge(graph.edge(id).name))
    references.push_back(*std::move(python));
  for (Reference& field : format::DecodeNativeEdge(graph.NamesOfEdge(id).name))
    references.push_back(std::move(field));
  return references;
}

// A hop that has only its first edge so far.
Hop BeginHop(const Objects& objects, EdgeId id) {
  const format::Edge& edge = objects.graph().edge(id);
  Hop hop{{objects.SourceOf(id), ReferencesOf(objects.graph(), id)}, edge.from, edge.to, id};
  const StepSource::Kind source = hop.source.kind;
  if (source == StepSource::kContextVariables) hop.references.clear();
  if (hop.references.empty()) {
    if (source == StepSource::kNativeFunction) hop.references = {{Reference::kStackWord}};
    return hop;
  }
  Reference& first = hop.references.front();
  if (source == StepSource::kBinary || source == StepSource::kThreadLocals) {
    if (first.kind == Reference::kLocal) first.kind = Reference::kGlobal;
    if (TableOfLibTorch(first.name) == LibTorchTable::kIpcExports) first.name = kIpcTable;
  } else if (first.kind == Reference::kAttribute && source == StepSource::kModule) {
    first.kind = Reference::kGlobal;
  } else if (first.kind == Reference::kAttribute &&
             (first.name == "gi_frame" || first.name == "cr_frame" || first.name == "ag_frame")) {
    // Python 3.10 keeps a generator's variables in a frame object of its own.
    first.kind = Reference::kGeneratorFrame;
  }
  return hop;
}

// What follows a closure, a capture or the defaults is the variable's name.
void Extend(Hop& hop, const References& references) {
  for (const Reference& next : references) {
    const bool lacks_variable =
        (hop.EndsWith(Reference::kCell) || hop.EndsWith(Reference::kDefaultArgument) ||
         hop.EndsWith(Reference::kCapture)) &&
        hop.references.back().name.empty();
    if (lacks_variable && (next.kind == Reference::kAttribute || next.kind == Reference::kField)) {
      hop.references.back().name = next.name;
    } else {
      hop.references.push_back(next);
    }
  }
}

// LibTorch's wheels have no DWARF, but what lies at each end of a hop says what the field is.
std::optional<Reference> LibTorchField(const Objects& objects, std::span<const EdgeId> edges,
                                       Hop& hop) {
  const HolderGraph& graph = objects.graph();
  if (graph.IsPython(hop.from)) {
    if (!objects.IsTensor(hop.from) || !hop.references.empty() || !graph.IsPython(hop.to))
      return std::nullopt;
    std::string type = objects.TypeOf(hop.to);
    type.erase(type.find_last_not_of("0123456789") + 1);  // As in AddmmBackward0.
    return {{type.ends_with("Backward") ? Reference::kGradFn : Reference::kHook}};
  }
  if (graph.node(hop.to).kind == NodeKind::kBlock) return std::nullopt;
  const bool is_to_tensor = objects.IsTensor(hop.to) && !graph.IsPython(hop.to);
  const auto meta = std::ranges::find(edges, NodeClass::kAutogradMeta, [&](EdgeId id) {
    return graph.ClassOf(graph.edge(id).from);
  });
  if (meta != edges.end()) {
    hop.edge = *meta;
    if (const format::Edge& edge = graph.edge(*meta); edge.to == hop.to && is_to_tensor)
      return {{IsGrad(edge) ? Reference::kGrad : Reference::kViewBase}};
    // At most a control block lies between AutogradMeta and its node.
    const bool is_direct = edges.end() - meta <= 2;
    return {{objects.IsAutogradNode(hop.to) && is_direct ? Reference::kGradFn : Reference::kHook}};
  }
  if (objects.IsAutogradNode(hop.from)) {
    if (objects.IsAutogradNode(hop.to)) return {{Reference::kNextFunction}};
    if (is_to_tensor) {
      return {{hop.source.name == "AccumulateGrad" && hop.references.empty()
                   ? Reference::kLeafTensor
                   : Reference::kSavedTensor}};
    }
    const bool is_context = edges.size() == 1 && graph.IsPython(hop.to);
    return {{is_context ? Reference::kFunctionContext : Reference::kHook}};
  }
  if (hop.source.kind == StepSource::kObject && hop.references.empty() &&
      !objects.IsTensor(hop.from))
    return {{Reference::kOther, "a field"}};
  return std::nullopt;
}

// A tensor, its Python object, its storage and its block are one thing to a reader. So are an
// autograd node and its Python object, and the parts of another library's array.
bool StaysWithinOneObject(const Objects& objects, const Hop& hop) {
  const format::Node& to = objects.graph().node(hop.to);
  if (objects.graph().ClassOf(hop.from) == NodeClass::kArray)
    return to.kind == NodeKind::kBlock || to.node_class == NodeClass::kArray;
  if (!hop.references.empty() || objects.graph().IsRoot(hop.from)) return false;
  if (objects.IsTensor(hop.from))
    return objects.IsTensor(hop.to) || objects.graph().node(hop.to).kind == NodeKind::kBlock;
  return objects.graph().IsPython(hop.from) && objects.IsAutogradNode(hop.to) &&
         hop.source.name == objects.TypeOf(hop.from);
}

// torch.nn.Module keeps its attributes in dicts that nobody types, so `net._modules['encoder']`
// becomes `net.encoder`. So does the `app.state` of Starlette and FastAPI.
bool MergeModuleItem(Hop& module, const Hop& item) {
  if (!module.EndsWith(Reference::kAttribute) || !item.IsItem() || item.references.size() != 1 ||
      !item.EndsWith(Reference::kKey))
    return false;
  Reference& dict = module.references.back();
  const bool is_layer =
      dict.name == "_modules" || dict.name == "_parameters" || dict.name == "_buffers";
  if (!is_layer && (dict.name != "_state" || module.source.package() != "starlette")) return false;
  const std::string& key = item.references.front().name;
  dict = {absl::ascii_isdigit(key[0]) ? Reference::kIndex : Reference::kAttribute, key};
  module.to = item.to;
  module.edge = item.edge;
  module.is_layer = is_layer;
  return true;
}

void OmitMiddle(Path& path) {
  if (path.steps.size() <= kLongestPath) return;
  constexpr size_t kHead = kStepsBeforeOmission;
  const size_t omitted = path.steps.size() - kLongestPath + 1;
  path.steps.erase(path.steps.begin() + kHead + 1, path.steps.begin() + kHead + omitted);
  path.steps[kHead] = {.source = {StepSource::kOmitted}, .repeats = omitted};
  if (path.cut >= kHead) path.cut = std::max(*path.cut + 1, kHead + omitted) - omitted;
}

}  // namespace

std::vector<Hop> HopsOf(const Objects& objects, std::span<const EdgeId> edges) {
  const HolderGraph& graph = objects.graph();
  std::vector<Hop> hops;
  for (size_t first = 0, last = 0; first < edges.size(); first = ++last) {
    Hop hop = BeginHop(objects, edges[first]);
    const bool is_libtorch = objects.IsTensor(hop.from) || objects.IsAutogradNode(hop.from);
    while (!objects.IsVisible(hop.to) && last + 1 < edges.size()) {
      const bool is_untyped_vector = graph.edge(edges[last]).evidence == format::Evidence::kExact &&
                                     graph.node(hop.to).kind == NodeKind::kNative &&
                                     graph.node(hop.to).type.empty();
      const EdgeId id = edges[++last];
      References references;
      if (!is_libtorch || graph.IsPython(hop.from)) references = ReferencesOf(graph, id);
      if (references.empty() && is_untyped_vector && !is_libtorch)
        references = {{Reference::kItem}};
      // A C++ container has no node of its own, so its storage stands for it.
      if (!references.empty() && references.front().kind == Reference::kItem &&
          !graph.IsPython(hop.to)) {
        const NodeId storage = hop.to;
        // It has no other vector that owns anything.
        if (hop.source.name == "Future" && hop.references.empty())
          hop.references = {{Reference::kField, "callbacks_"}};
        hops.push_back(std::exchange(hop, Hop{{{StepSource::kContainer}}, storage}));
      }
      Extend(hop, references);
      hop.to = graph.edge(id).to;
      if (!references.empty()) hop.edge = id;
    }
    if (const auto field = LibTorchField(objects, edges.subspan(first, last + 1 - first), hop)) {
      hop.references.push_back(*field);
      // A hook may be on several lists, and captures the tensor once.
      if (field->kind == Reference::kHook && !graph.IsPython(hop.from)) hop.edge = edges[last];
    }
    if (!hops.empty() && MergeModuleItem(hops.back(), hop)) continue;
    if (!StaysWithinOneObject(objects, hop)) hops.push_back(std::move(hop));
  }
  return hops;
}

PathStep AnyItem(PathStep step) {
  step.references = {{Reference::kItem}};
  return step;
}

PathStep Generalized(const PathStep& step) {
  const bool is_numbered = std::ranges::any_of(step.references, [](const Reference& reference) {
    return std::ranges::any_of(reference.name, absl::ascii_isdigit);
  });
  return step.IsItem() && is_numbered ? AnyItem(step) : step;
}

Path PathOf(const Objects& objects, Path::Kind kind, const std::vector<Hop>& hops,
            std::optional<size_t> cut) {
  const auto is_repeat = [](const Hop& hop, const Hop& next) {
    if (hop.EndsWith(Reference::kNextFunction)) return next.EndsWith(Reference::kNextFunction);
    return !hop.IsItem() && hop.IsSameWayAs(next);
  };
  Path path{kind};
  for (size_t first = 0, last = 0; first < hops.size(); first = ++last) {
    const Hop& hop = hops[first];
    while (last + 1 < hops.size() && last != cut && is_repeat(hop, hops[last + 1])) ++last;
    PathStep step = hop;
    if (first == cut && hop.IsItem() && hop.Has(Reference::kKey)) {
      step = AnyItem(step);
    } else if (first == cut || objects.graph().node(hop.from).type != "tuple") {
      step = Generalized(step);  // A tuple's index is like a field's name, so it stays.
    }
    step.target = objects.TargetOf(hops[last].to, hops[last].edge);
    step.is_users = objects.IsUsers(hop.from);
    step.repeats = last - first;
    if (cut >= first && cut <= last) path.cut = path.steps.size();
    path.steps.push_back(std::move(step));
  }
  OmitMiddle(path);
  return path;
}

}  // namespace vramtrace::analysis
