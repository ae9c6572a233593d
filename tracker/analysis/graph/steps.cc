#include "tracker/analysis/graph/steps.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tracker/common/base/whose_code.h"

namespace vramtrace::analysis {
namespace {

using format::NodeClass;
using format::NodeKind;

constexpr size_t kLongestPath = 20;

// "torch::autograd::generated::MulBackward0" becomes "MulBackward0".
std::string Unqualified(const std::string& name, std::string_view separator) {
  const size_t last = name.rfind(separator, name.find_first_of("<("));
  return last == std::string::npos ? name : name.substr(last + separator.size());
}

// "train.<locals>.record" becomes "record".
std::string ShortFunction(const std::string& name) {
  const size_t last = name.rfind("<locals>.");
  return last == std::string::npos ? name : name.substr(last + 9);
}

// torch.nn.Module keeps its attributes in dicts that nobody types.
bool MergeModuleItem(std::string& text, const std::string& item) {
  for (const std::string_view dict : {"._modules", "._parameters", "._buffers"}) {
    if (!text.ends_with(dict) || !item.starts_with("['")) continue;
    const std::string key = item.substr(2, item.size() - 4);
    text.resize(text.size() - dict.size());
    text += absl::ascii_isdigit(key[0]) ? "[" + key + "]" : "." + key;
    return true;
  }
  return false;
}

}  // namespace

std::string PatternOf(const Hop& hop) {
  const bool is_numbered = std::any_of(hop.text.begin(), hop.text.end(), absl::ascii_isdigit);
  return hop.is_item && is_numbered ? "[*]" : hop.text;
}

bool Namer::IsTensor(NodeId id) const {
  if (!graph_.IsPython(id)) return graph_.ClassOf(id) == NodeClass::kTensor;
  const std::span<const EdgeId> edges = graph_.Outgoing(id);
  return edges.size() < 8 && std::any_of(edges.begin(), edges.end(), [&](EdgeId edge) {
           return graph_.ClassOf(graph_.edge(edge).to) == NodeClass::kTensor &&
                  graph_.edge(edge).offset <= 24;
         });
}

bool Namer::IsVisible(NodeId id) const {
  const format::Node& node = graph_.node(id);
  if (node.kind != NodeKind::kNative) return node.node_class != NodeClass::kAttributes;
  if (node.node_class == NodeClass::kControlBlock &&
      node.type.find("_inplace") == std::string::npos) {
    return false;
  }
  if (IsTensor(id) || IsAutogradNode(id)) return true;
  const format::NodeName& names = graph_.NamesOfNode(id);
  return node.node_class != NodeClass::kAutogradMeta && node.node_class != NodeClass::kStorage &&
         !names.is_internal && !names.type.empty() && !names.type.starts_with("std::");
}

std::string Namer::TypeOf(NodeId id) const {
  const format::Node& node = graph_.node(id);
  if (node.kind == NodeKind::kBlock) return "the block";
  if (node.kind == NodeKind::kPython) return node.type.substr(node.type.rfind('.') + 1);
  if (IsTensor(id)) return "Tensor";
  const std::string& type = graph_.NamesOfNode(id).type;
  if (type.empty()) return IsAutogradNode(id) ? "Node" : "an object";
  return rules::IsUserSymbol(type) || type.starts_with("std::") ? type : Unqualified(type, "::");
}

bool Namer::IsUsers(NodeId id) const {
  const format::Node& node = graph_.node(id);
  if (node.kind == NodeKind::kPythonRoot && node.name.starts_with("__main__")) return true;
  if (node.module != 0) return rules::IsUserModule(stacks_.ModulePath(node.module));
  if (node.kind != NodeKind::kNative) return rules::IsUserFile(node.file);
  return IsVisible(id) && !IsTensor(id) && !IsAutogradNode(id) &&
         rules::IsUserSymbol(graph_.NamesOfNode(id).type);
}

std::string Namer::RootText(EdgeId id) const {
  const format::Edge& edge = graph_.edge(id);
  const format::Node& root = graph_.node(edge.from);
  const std::string& field = graph_.NamesOfEdge(id).name;
  const std::string module(rules::BaseName(stacks_.ModulePath(root.module)));
  switch (root.kind) {
    case NodeKind::kPythonRoot:
      return root.name + edge.name;
    case NodeKind::kPythonFrame:
      return absl::StrCat(ShortFunction(root.name), "(): ", edge.name);
    case NodeKind::kInterpreter:
      if (graph_.node(edge.to).type.ends_with(".Context")) return "contextvars";
      return absl::StrCat(root.name, edge.name.empty() ? "" : " ", edge.name);
    case NodeKind::kNativeFrame: {
      const std::string& function = graph_.NamesOfNode(edge.from).type;
      return absl::StrCat(function.empty() ? "a thread" : function + "()", ": ",
                          field.empty() ? "(a word on its stack)" : field);
    }
    case NodeKind::kThreadLocals:
      return field.empty() ? "a thread-local of " + module : "thread_local " + field;
    default:
      return field.empty() ? "a global of " + module : field;
  }
}

std::string Namer::FirstText(EdgeId id) const {
  const format::Edge& edge = graph_.edge(id);
  const format::Node& source = graph_.node(edge.from);
  if (graph_.IsRoot(edge.from)) return RootText(id);
  if (source.kind != NodeKind::kPython) return TypeOf(edge.from) + graph_.NamesOfEdge(id).name;
  if (source.node_class == NodeClass::kContainer && !edge.name.empty()) return edge.name;
  if (source.position != 0 && !edge.name.starts_with('.')) {
    return absl::StrCat(ShortFunction(source.name),
                        source.type == "frame" ? "(): " : "() (suspended): ", edge.name);
  }
  // Python 3.10 keeps a generator's variables in a frame object of its own.
  if (edge.name == ".gi_frame" || edge.name == ".cr_frame" || edge.name == ".ag_frame")
    return absl::StrCat(TypeOf(edge.from), edge.name, " (suspended)");
  const std::string label =
      source.name.empty() || source.position != 0 || source.type == "functools.partial"
          ? TypeOf(edge.from)
          : ShortFunction(source.name);
  return absl::StrCat(label, edge.name.starts_with('(') ? " " : "", edge.name);
}

// The wheels have no DWARF, but what lies at each end says what the field is.
void Namer::NameLibTorchHop(std::span<const EdgeId> edges, Hop& hop) const {
  if (graph_.IsPython(hop.from) && IsTensor(hop.from) && hop.text == TypeOf(hop.from) &&
      graph_.IsPython(hop.to)) {
    hop.text += TypeOf(hop.to).ends_with("Backward") ? ".grad_fn" : " (a hook)";
  }
  if (graph_.IsPython(hop.from) || graph_.node(hop.to).kind == NodeKind::kBlock) return;
  const auto through = [&](NodeClass node_class) {
    return std::find_if(edges.begin(), edges.end(), [&](EdgeId id) {
      return graph_.ClassOf(graph_.edge(id).from) == node_class;
    });
  };
  if (const auto meta = through(NodeClass::kAutogradMeta); meta != edges.end()) {
    const format::Edge& edge = graph_.edge(*meta);
    hop.edge = *meta;
    if (edge.to == hop.to && IsTensor(hop.to) && !graph_.IsPython(hop.to)) {
      hop.text += edge.offset == kGradOffset ? ".grad" : "._base";
    } else {
      hop.text += IsAutogradNode(hop.to) && edges.end() - meta <= 2 ? ".grad_fn" : " (a hook)";
    }
  } else if (IsAutogradNode(hop.from)) {
    if (IsAutogradNode(hop.to)) {
      hop.text += ".next_functions";
    } else if (IsTensor(hop.to) && !graph_.IsPython(hop.to)) {
      hop.text += hop.text == "AccumulateGrad" ? ".variable" : " (a saved tensor)";
    } else {
      hop.text += edges.size() == 1 && graph_.IsPython(hop.to) ? " (its ctx)" : " (a hook)";
    }
  } else if (hop.text == TypeOf(hop.from) && !IsTensor(hop.from)) {
    hop.text += " (a field)";
  }
  // A hook may be on several lists, and captures the tensor once.
  if (hop.text.ends_with("(a hook)")) hop.edge = edges.back();
}

std::vector<Hop> Namer::HopsOf(std::span<const EdgeId> edges) const {
  std::vector<Hop> hops;
  for (size_t first = 0, last = 0; first < edges.size(); first = ++last) {
    const format::Edge& edge = graph_.edge(edges[first]);
    Hop hop{FirstText(edges[first]), edge.from, edge.to, edges[first]};
    const bool is_libtorch = IsTensor(edge.from) || IsAutogradNode(edge.from);
    hop.is_item = graph_.node(edge.from).node_class == NodeClass::kContainer;
    while (!IsVisible(hop.to) && last + 1 < edges.size()) {
      const EdgeId previous = edges[last];
      const EdgeId id = edges[++last];
      const format::Edge& next = graph_.edge(id);
      // What LibTorch's objects hold is named by rule, below.
      std::string name =
          is_libtorch && !graph_.IsPython(hop.from) ? "" : next.name + graph_.NamesOfEdge(id).name;
      const bool is_untyped_vector = graph_.edge(previous).evidence == format::Evidence::kExact &&
                                     graph_.node(hop.to).kind == NodeKind::kNative &&
                                     graph_.node(hop.to).type.empty();
      if (name.empty() && is_untyped_vector && !is_libtorch) name = "[*]";
      if (name.starts_with("[*]") && !graph_.IsPython(hop.to)) {
        const NodeId storage = hop.to;
        hops.push_back(std::exchange(hop, Hop{"", storage, kNone, id, true}));
      } else if (hop.text.ends_with(')') && name.starts_with('.')) {
        name[0] = ' ';
      }
      hop.text += name;
      hop.to = next.to;
      if (!name.empty()) hop.edge = id;
    }
    NameLibTorchHop(edges.subspan(first, last + 1 - first), hop);

    // A tensor, its Python object, its storage and its block are one thing to a reader. So are an
    // autograd node and its Python object.
    const bool is_within =
        hop.text == TypeOf(hop.from) &&
        (IsTensor(hop.from) ? IsTensor(hop.to) || graph_.node(hop.to).kind == NodeKind::kBlock
                            : graph_.IsPython(hop.from) && IsAutogradNode(hop.to));
    if (!hops.empty() && hop.is_item && MergeModuleItem(hops.back().text, hop.text)) {
      hops.back().to = hop.to;
      hops.back().edge = hop.edge;
    } else if (!is_within) {
      hops.push_back(hop);
    }
  }
  return hops;
}

std::string Namer::Detail(NodeId id, EdgeId through) const {
  const format::Node& node = graph_.node(id);
  if (node.kind == NodeKind::kBlock) return "device memory";
  if (IsTensor(id) && graph_.IsPython(id)) {
    for (const EdgeId edge : graph_.Outgoing(id)) {
      const format::Node& tensor = graph_.node(graph_.edge(edge).to);
      if (tensor.node_class == NodeClass::kTensor && !tensor.name.empty())
        return TypeOf(id) + " " + tensor.name;
    }
  }
  if (!IsVisible(id) && through != kNone) return graph_.NamesOfEdge(through).field_type;
  if (node.name.empty()) return TypeOf(id);
  return absl::StrCat(TypeOf(id), " ", ShortFunction(node.name));
}

Path Namer::PathOf(Path::Kind kind, const std::vector<Hop>& hops, std::optional<size_t> cut) const {
  Path path{kind};
  const auto is_autograd = [&](size_t i) { return hops[i].text.ends_with(".next_functions"); };
  for (size_t first = 0, last = 0; first < hops.size(); first = ++last) {
    while (last + 1 < hops.size() && last != cut &&
           (is_autograd(first) ? is_autograd(last + 1)
                               : !hops[first].is_item && hops[last + 1].text == hops[first].text)) {
      ++last;
    }
    const Hop& hop = hops[first];
    const bool is_in_tuple = graph_.node(hop.from).type == "tuple";
    Step step{first == cut && hop.is_item && hop.text.starts_with("['") ? "[*]"
              : is_in_tuple && first != cut                             ? hop.text
                                                                        : PatternOf(hop),
              Detail(hops[last].to, hops[last].edge)};
    if (last > first) {
      absl::StrAppend(&step.detail, ", after ", last - first, " more ",
                      is_autograd(first) ? "autograd node" : "such step",
                      last - first > 1 ? "s" : "");
    }
    if (cut >= first && cut <= last) path.cut = path.steps.size();
    path.steps.push_back(step);
  }
  if (path.steps.size() > kLongestPath) {
    const size_t head = kLongestPath * 2 / 3;
    const size_t hidden = path.steps.size() - kLongestPath + 1;
    path.steps.erase(path.steps.begin() + head + 1, path.steps.begin() + head + hidden);
    path.steps[head] = {"...", absl::StrCat(hidden, " more steps")};
    if (path.cut >= head) path.cut = std::max(*path.cut + 1, head + hidden) - hidden;
  }
  return path;
}

}  // namespace vramtrace::analysis
