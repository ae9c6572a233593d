#include "tracker/analysis/leaks/notebook.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "tracker/analysis/advice/fixes.h"
#include "tracker/analysis/graph/routes.h"

namespace vramtrace::analysis {
namespace {

using format::NodeKind;

bool IsShells(const format::Node& node) {
  return absl::StrContains(node.file, "/IPython/") || absl::StrContains(node.file, "/ipykernel/");
}

bool IsOutput(const format::Node& from, std::string_view name) {
  if (from.kind != NodeKind::kPythonRoot) return name == ".user_ns_hidden";
  const bool is_numbered =
      name.starts_with("._") && name.find_first_not_of("0123456789", 2) == name.npos;
  return from.name == "__main__" &&
         (is_numbered || name == ".__" || name == ".___" || name == ".Out" || name == "._oh");
}

bool IsLastError(const format::Node& from, std::string_view name) {
  if (from.kind != NodeKind::kPythonRoot) return name == ".InteractiveTB";
  return from.name == "sys" && name.starts_with(".last_");
}

struct Holder {
  const char* key;
  bool (*is_entry)(const format::Node& from, std::string_view name);
  rules::Trait trait;
  const char* remark;  // For what a variable holds as well.
};

constexpr std::array<Holder, 2> kHolders = {{
    {"notebook outputs", IsOutput, rules::kNotebookOutput,
     "The output history must let go too: `%vramtrace release out`."},
    {"notebook traceback", IsLastError, rules::kNotebookError,
     "The last traceback must let go too: `%vramtrace release traceback`."},
}};

class Notebook {
 public:
  explicit Notebook(Scene& scene) : scene_(scene), graph_(scene.graph), own_(scene.fate->NoCut()) {
    for (EdgeId id = 0; id < own_.size(); ++id) {
      own_[id] = IsShells(graph_.node(graph_.edge(id).from)) || IsEntry(kHolders[0], id) ||
                 IsEntry(kHolders[1], id);
    }
  }

  // The references that the notebook keeps for itself.
  const EdgeSet& own() const { return own_; }

  NodeSet HeldBy(const Holder& holder) const {
    NodeSet held(graph_.node_count());
    for (EdgeId id = 0; id < own_.size(); ++id) {
      if (IsEntry(holder, id)) held[graph_.edge(id).to] = true;
    }
    Spread(graph_, held, [&](EdgeId id) {
      return !own_[id] || graph_.node(graph_.edge(id).to).type == "traceback";
    });
    return held;
  }

  Leak Explain(const Holder& holder, std::vector<Survivor> blocks) const {
    const NodeId largest = std::max_element(blocks.begin(), blocks.end(), [](auto& a, auto& b) {
                             return a.block->size < b.block->size;
                           })->node;
    // By a name that a person knows, if one is left.
    const Routes named(graph_, scene_.namer, scene_.roots,
                       [&](EdgeId id) { return !own_[id] || IsEntry(holder, id); });
    const Routes any(graph_, scene_.namer, scene_.roots, [](EdgeId) { return true; });
    const Routes& routes = named.Reaches(largest) ? named : any;
    const std::vector<Hop> hops = scene_.namer.HopsOf(routes.EdgesTo(largest));
    return {.key = holder.key,
            .verdict = Verdict::kRetained,
            .confidence = routes.ConfidenceOf(largest),
            .blocks = std::move(blocks),
            .holders = {scene_.namer.PathOf(Path::kFromRoot, hops, 0)},
            .traits = rules::kPython | holder.trait};
  }

 private:
  bool IsEntry(const Holder& holder, EdgeId id) const {
    return holder.is_entry(graph_.node(graph_.edge(id).from), graph_.edge(id).name);
  }

  Scene& scene_;
  const HolderGraph& graph_;
  EdgeSet own_;
};

// Moves the blocks that are in `nodes` out of `blocks`.
std::vector<Survivor> Extract(std::vector<Survivor>& blocks, const NodeSet& nodes) {
  const auto first = std::stable_partition(blocks.begin(), blocks.end(),
                                           [&](const Survivor& s) { return !nodes[s.node]; });
  std::vector<Survivor> extracted(first, blocks.end());
  blocks.erase(first, blocks.end());
  return extracted;
}

}  // namespace

std::vector<Leak> GroupRetainedInNotebook(Scene& scene, const std::vector<Survivor>& blocks,
                                          size_t explained) {
  const std::vector<format::Node>& nodes = scene.snapshot.nodes;
  if (std::none_of(nodes.begin(), nodes.end(), IsShells))
    return GroupRetained(scene, blocks, explained, scene.fate->NoCut());

  const Notebook notebook(scene);
  std::vector<Survivor> rest = blocks;
  std::vector<Leak> leaks = GroupRetained(scene, Extract(rest, scene.fate->Rooted(notebook.own())),
                                          explained, notebook.own());
  for (const Holder& holder : kHolders) {
    const NodeSet held = notebook.HeldBy(holder);
    for (Leak& leak : leaks) {
      if (std::any_of(leak.blocks.begin(), leak.blocks.end(),
                      [&](auto& s) { return held[s.node]; }))
        leak.remarks.emplace_back(holder.remark);
    }
    if (std::vector<Survivor> own = Extract(rest, held); !own.empty())
      leaks.push_back(notebook.Explain(holder, std::move(own)));
  }
  for (Leak& leak : GroupRetained(scene, rest, explained, scene.fate->NoCut()))
    leaks.push_back(std::move(leak));
  return leaks;
}

}  // namespace vramtrace::analysis
