#include "tracker/analysis/leaks/why.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "tracker/analysis/graph/shortest_paths.h"
#include "tracker/analysis/leaks/suspects.h"
#include "tracker/common/base/whose_code.h"

namespace vramtrace::analysis {
namespace {

using format::NodeKind;

constexpr size_t kMostAnswers = 8;
constexpr int kMostSearches = 64;

// The argument is in why()'s own frames, and on the stacks of the calls that pass it there.
EdgeSet EdgesOfTheCall(const HeapModel& heap, NodeId object) {
  const HolderGraph& graph = heap.graph;
  EdgeSet edges = heap.liveness->NoCut();
  for (const EdgeId id : graph.Incoming(object)) {
    const format::Edge& edge = graph.edge(id);
    const format::Node& source = graph.node(edge.from);
    const bool is_own_frame = source.kind == NodeKind::kPythonFrame && source.id == 0;
    edges[id] = (is_own_frame && edge.evidence != format::Evidence::kExact) ||
                (source.position != 0 && rules::IsOwnPackage(source.file)) ||
                (source.kind == NodeKind::kNativeFrame && source.id == heap.snapshot.info.thread);
  }
  return edges;
}

class Search {
 public:
  Search(HeapModel& heap, NodeId object, Why& why)
      : heap_(heap), object_(object), why_(why), cut_(heap.liveness->NoCut()) {}

  // One path for each reference to the object itself.
  void AddObjectHolders() {
    for (int round = 0; round < kMostSearches; ++round) {
      const ShortestPaths paths = PathsFromRoots();
      if (!paths.Reaches(object_)) return;
      Add(paths, object_);
      cut_[paths.LastEdgeTo(object_)] = true;
    }
    why_.has_more = true;
  }

  // One path for each variable that reaches the memory without passing through the object.
  void AddMemoryHolders(const std::vector<NodeId>& blocks) {
    for (const EdgeId id : heap_.graph.Outgoing(object_)) {
      cut_[id] = cut_[id] || !heap_.objects.IsTensor(object_);
    }
    for (int round = 0; round < kMostSearches; ++round) {
      const ShortestPaths paths = PathsFromRoots();
      const auto block =
          std::find_if(blocks.begin(), blocks.end(), [&](NodeId id) { return paths.Reaches(id); });
      if (block == blocks.end()) return;
      if (paths.ConfidenceOf(*block) != Confidence::kWeak) Add(paths, *block);
      cut_[paths.EdgesTo(*block).front()] = true;
    }
    why_.has_more = true;
  }

 private:
  ShortestPaths PathsFromRoots() const {
    return {heap_.graph, heap_.objects, heap_.roots, [&](EdgeId id) { return !cut_[id]; }};
  }

  void Add(const ShortestPaths& paths, NodeId target) {
    const std::vector<Hop> hops = HopsOf(heap_.objects, paths.EdgesTo(target));
    Path path = PathOf(heap_.objects, Path::kFromRoot, hops, std::nullopt);
    // With one object in question, its very index is the answer.
    for (size_t i = 0; i < hops.size() && hops.size() == path.steps.size(); ++i)
      path.steps[i].references = hops[i].references;
    std::vector<Path>& holders = why_.finding.holders;
    const auto is_same = [&](const Path& other) {
      return std::ranges::equal(path.steps, other.steps, &PathStep::IsSameWayAs);
    };
    if (std::any_of(holders.begin(), holders.end(), is_same)) return;
    if (holders.size() == kMostAnswers) {
      why_.has_more = true;
      return;
    }
    if (holders.empty()) why_.finding.confidence = paths.ConfidenceOf(target);
    if (paths.ConfidenceOf(target) == Confidence::kWeak) path.steps.front().is_doubtful = true;
    holders.push_back(std::move(path));
  }

  HeapModel& heap_;
  const NodeId object_;
  Why& why_;
  EdgeSet cut_;
};

// No root reaches the object, so it is explained as the report would explain a block in its place.
void ExplainUnrooted(HeapModel& heap, NodeId object, Why& why) {
  const format::Block stand_in{.size = why.finding.bytes};
  const NodeSet alive = heap.liveness->Alive(heap.liveness->NoCut(), 0);
  const NodeSet lasting =
      heap.liveness->Alive(heap.liveness->NoCut(), LivenessSimulator::kUntilStable);
  NodeSet candidates = heap.liveness->Rooted(heap.liveness->NoCut());
  for (NodeId id = 0; id < candidates.size(); ++id)
    candidates[id] = !candidates[id] && alive[id] && lasting[id] == lasting[object];
  const Verdict verdict = lasting[object] ? Verdict::kLeaked : Verdict::kCollectable;
  Suspect suspect = GroupUnrooted(heap, {{&stand_in, object}}, verdict, candidates, 0).front();
  why.finding.verdict = suspect.verdict;
  why.finding.confidence = suspect.confidence;
  why.finding.remarks = std::move(suspect.remarks);
  why.finding.holders = std::move(suspect.holders);
}

// The snapshot as it would be had the call never been made.
format::Snapshot WithoutTheCall(const format::Snapshot& snapshot, NodeId object) {
  const HeapModel heap(snapshot);
  const EdgeSet own = EdgesOfTheCall(heap, object);
  format::Snapshot without = snapshot;
  for (EdgeId id = 0; id < own.size(); ++id) {
    if (own[id])
      without.nodes[object].strong = std::max<int64_t>(without.nodes[object].strong - 1, 0);
  }
  // An edge to a root counts for nothing, and keeps the other edges' numbers as they are.
  for (EdgeId id = 0; id < own.size(); ++id) {
    format::Edge& edge = without.edges[id];
    const bool is_rejected = edge.to == object && heap.graph.StrengthOf(id) == Strength::kRejected;
    if ((own[id] || is_rejected) && !heap.roots.empty()) edge.to = heap.roots.front();
  }
  return without;
}

}  // namespace

Why FindWhy(const format::Snapshot& snapshot, uint32_t object,
            const std::vector<uint32_t>& blocks) {
  const format::Snapshot without = WithoutTheCall(snapshot, object);
  HeapModel heap(without);
  Why why{{.verdict = Verdict::kRetained, .device = format::kCpu, .blocks = blocks.size()}};
  Finding& finding = why.finding;
  finding.what = Spelling(heap.objects.TargetOf(object, kNone));
  std::vector<NodeId> by_size = blocks;
  std::stable_sort(by_size.begin(), by_size.end(), [&](NodeId a, NodeId b) {
    return heap.graph.node(a).size > heap.graph.node(b).size;
  });
  for (const NodeId id : by_size) finding.bytes += heap.graph.node(id).size;
  for (const format::Block& block : snapshot.blocks) {
    if (by_size.empty() || block.id != heap.graph.node(by_size.front()).id) continue;
    finding.device = block.device;
    finding.stack = heap.stacks.FramesOf(block.stack);
  }

  Search search(heap, object, why);
  search.AddObjectHolders();
  if (finding.holders.empty() && heap.liveness->Alive(heap.liveness->NoCut(), 0)[object]) {
    ExplainUnrooted(heap, object, why);
  }
  why.object_holders = finding.holders.size();
  search.AddMemoryHolders(by_size);
  if (const std::string gap = heap.Gap(); !gap.empty()) {
    finding.remarks.push_back(absl::StrCat("Some holders may be missing: ", gap, "."));
    if (finding.verdict == Verdict::kLeaked) finding.verdict = Verdict::kUnknown;
  }
  return why;
}

}  // namespace vramtrace::analysis
