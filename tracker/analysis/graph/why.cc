#include "tracker/analysis/graph/why.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "tracker/analysis/graph/routes.h"
#include "tracker/analysis/leaks/leaks.h"
#include "tracker/common/base/whose_code.h"

namespace vramtrace::analysis {
namespace {

using format::NodeKind;

constexpr size_t kMostHolders = 8;
constexpr int kMostCuts = 64;

// The argument is in why()'s own frames, and on the stacks of the calls that pass it there.
EdgeSet EdgesOfTheCall(const Scene& scene, NodeId object) {
  const HolderGraph& graph = scene.graph;
  EdgeSet edges = scene.fate->NoCut();
  for (const EdgeId id : graph.Incoming(object)) {
    const format::Edge& edge = graph.edge(id);
    const format::Node& source = graph.node(edge.from);
    const bool is_own_frame = source.kind == NodeKind::kPythonFrame && source.id == 0;
    edges[id] = (is_own_frame && edge.evidence != format::Evidence::kExact) ||
                (source.position != 0 && rules::IsOwnPackage(source.file)) ||
                (source.kind == NodeKind::kNativeFrame && source.id == scene.snapshot.info.thread);
  }
  return edges;
}

class Search {
 public:
  Search(Scene& scene, NodeId object, Why& why)
      : scene_(scene), object_(object), why_(why), cut_(scene.fate->NoCut()) {}

  // One path for each reference to the object itself.
  void AddObjectHolders() {
    for (int round = 0; round < kMostCuts; ++round) {
      const Routes routes = RoutesFromRoots();
      if (!routes.Reaches(object_)) return;
      Add(routes, object_);
      cut_[routes.LastEdgeTo(object_)] = true;
    }
    why_.has_more = true;
  }

  // One path for each variable that reaches the memory without passing through the object.
  void AddMemoryHolders(const std::vector<NodeId>& blocks) {
    for (const EdgeId id : scene_.graph.Outgoing(object_)) {
      cut_[id] = cut_[id] || !scene_.namer.IsTensor(object_);
    }
    for (int round = 0; round < kMostCuts; ++round) {
      const Routes routes = RoutesFromRoots();
      const auto block =
          std::find_if(blocks.begin(), blocks.end(), [&](NodeId id) { return routes.Reaches(id); });
      if (block == blocks.end()) return;
      if (routes.ConfidenceOf(*block) != Confidence::kWeak) Add(routes, *block);
      cut_[routes.EdgesTo(*block).front()] = true;
    }
    why_.has_more = true;
  }

 private:
  Routes RoutesFromRoots() const {
    return {scene_.graph, scene_.namer, scene_.roots, [&](EdgeId id) { return !cut_[id]; }};
  }

  void Add(const Routes& routes, NodeId target) {
    const std::vector<Hop> hops = scene_.namer.HopsOf(routes.EdgesTo(target));
    Path path = scene_.namer.PathOf(Path::kFromRoot, hops, std::nullopt);
    // With one object in question, its very index is the answer.
    for (size_t i = 0; i < hops.size() && hops.size() == path.steps.size(); ++i)
      path.steps[i].text = hops[i].text;
    std::vector<Path>& holders = why_.finding.holders;
    const auto is_same = [&](const Path& other) {
      return std::equal(path.steps.begin(), path.steps.end(), other.steps.begin(),
                        other.steps.end(), [](auto& a, auto& b) { return a.text == b.text; });
    };
    if (std::any_of(holders.begin(), holders.end(), is_same)) return;
    if (holders.size() == kMostHolders) {
      why_.has_more = true;
      return;
    }
    if (holders.empty()) why_.finding.confidence = routes.ConfidenceOf(target);
    if (routes.ConfidenceOf(target) == Confidence::kWeak)
      path.steps.front().detail += " (perhaps an old pointer)";
    holders.push_back(std::move(path));
  }

  Scene& scene_;
  const NodeId object_;
  Why& why_;
  EdgeSet cut_;
};

// No root reaches the object, so it is explained as the report would explain a block in its place.
void ExplainUnrooted(Scene& scene, NodeId object, Why& why) {
  const format::Block stand_in{.size = why.finding.bytes};
  const NodeSet alive = scene.fate->Alive(scene.fate->NoCut(), 0);
  const NodeSet lasting = scene.fate->Alive(scene.fate->NoCut(), Fate::kUntilStable);
  NodeSet candidates = scene.fate->Rooted(scene.fate->NoCut());
  for (NodeId id = 0; id < candidates.size(); ++id)
    candidates[id] = !candidates[id] && alive[id] && lasting[id] == lasting[object];
  const Verdict verdict = lasting[object] ? Verdict::kLeaked : Verdict::kCollectable;
  Leak leak = GroupUnrooted(scene, {{&stand_in, object}}, verdict, candidates, 0).front();
  why.finding.verdict = leak.verdict;
  why.finding.confidence = leak.confidence;
  why.finding.remarks = std::move(leak.remarks);
  why.finding.holders = std::move(leak.holders);
}

// The snapshot as it would be had the call never been made.
format::Snapshot WithoutTheCall(const format::Snapshot& snapshot, NodeId object) {
  const Scene scene(snapshot);
  const EdgeSet own = EdgesOfTheCall(scene, object);
  format::Snapshot without = snapshot;
  for (EdgeId id = 0; id < own.size(); ++id) {
    if (own[id])
      without.nodes[object].strong = std::max<int64_t>(without.nodes[object].strong - 1, 0);
  }
  // An edge to a root counts for nothing, and keeps the other edges' numbers as they are.
  for (EdgeId id = 0; id < own.size(); ++id) {
    format::Edge& edge = without.edges[id];
    const bool is_rejected = edge.to == object && scene.graph.RankOf(id) == Rank::kRejected;
    if ((own[id] || is_rejected) && !scene.roots.empty()) edge.to = scene.roots.front();
  }
  return without;
}

}  // namespace

Why FindWhy(const format::Snapshot& snapshot, uint32_t object,
            const std::vector<uint32_t>& blocks) {
  const format::Snapshot without = WithoutTheCall(snapshot, object);
  Scene scene(without);
  Why why{{.verdict = Verdict::kRetained, .device = format::kCpu, .blocks = blocks.size()}};
  Finding& finding = why.finding;
  finding.what = scene.namer.Detail(object, kNone);
  std::vector<NodeId> by_size = blocks;
  std::stable_sort(by_size.begin(), by_size.end(), [&](NodeId a, NodeId b) {
    return scene.graph.node(a).size > scene.graph.node(b).size;
  });
  for (const NodeId id : by_size) finding.bytes += scene.graph.node(id).size;
  for (const format::Block& block : snapshot.blocks) {
    if (by_size.empty() || block.id != scene.graph.node(by_size.front()).id) continue;
    finding.device = block.device;
    finding.stack = scene.stacks.FramesOf(block.stack);
  }

  Search search(scene, object, why);
  search.AddObjectHolders();
  if (finding.holders.empty() && scene.fate->Alive(scene.fate->NoCut(), 0)[object]) {
    ExplainUnrooted(scene, object, why);
  }
  why.object_holders = finding.holders.size();
  search.AddMemoryHolders(by_size);
  if (const std::string gap = scene.Gap(); !gap.empty()) {
    finding.remarks.push_back(absl::StrCat("Some holders may be missing: ", gap, "."));
    if (finding.verdict == Verdict::kLeaked) finding.verdict = Verdict::kUnknown;
  }
  return why;
}

}  // namespace vramtrace::analysis
