// Groups the blocks that roots reach. A leak is the place where the folds' leftovers part ways:
// the container that gains an item in each fold, or else the variable that holds the last one's.
#include <algorithm>
#include <climits>
#include <map>
#include <set>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "tracker/analysis/advice/fixes.h"
#include "tracker/analysis/graph/shortest_paths.h"
#include "tracker/analysis/leaks/suspects.h"

namespace vramtrace::analysis {
namespace {

using format::NodeClass;
using format::NodeKind;

// More would not fit on a screen.
constexpr size_t kMostHolders = 4;
constexpr size_t kMostBranches = 4;
constexpr int kMostCuts = 12;  // Each costs a search of the whole graph.
// A branch is shown if it leads to a hundredth of the finding. A second holder is shown, and a weak
// path makes the finding weak, if it leads to a tenth.
constexpr uint64_t kBranchDivisor = 100;
constexpr uint64_t kMinorDivisor = 10;
constexpr size_t kLongestPrefix = 256;  // Edges from a root. No cut is looked for further down.

// What the paths through a node lead to.
struct Subtree {
  int first_fold = INT_MAX;
  int last_fold = INT_MIN;
  uint64_t bytes = 0;
};

// The start of some blocks' paths, as far as the step to cut.
struct Prefix {
  std::vector<Hop> hops;
  size_t cut = 0;
  std::string key;
  std::vector<Survivor> blocks;
};

// The paths to a set of blocks, with what has been cut so far left out.
class PathTree {
 public:
  PathTree(HeapModel& heap, const std::vector<Survivor>& blocks, const EdgeSet& cut)
      : paths(heap.graph, heap.objects, heap.roots, [&](EdgeId id) { return !cut[id]; }),
        heap_(heap),
        subtrees_(heap.graph.node_count()) {
    for (const Survivor& s : blocks) subtrees_[s.node] = {s.fold, s.fold, s.block->size};
    for (auto id = paths.order().rbegin(); id != paths.order().rend(); ++id) {
      if (paths.LastEdgeTo(*id) == kNone) continue;
      const Subtree& subtree = subtrees_[*id];
      Subtree& above = subtrees_[Parent(*id)];
      above = {std::min(above.first_fold, subtree.first_fold),
               std::max(above.last_fold, subtree.last_fold), above.bytes + subtree.bytes};
    }
    // Blocks beneath one tensor share its prefix, which keeps long autograd chains linear.
    std::vector<NodeId> entries(subtrees_.size(), kNone);
    std::vector<uint32_t> depths(subtrees_.size());
    for (const NodeId id : paths.order()) {
      if (paths.LastEdgeTo(id) == kNone) continue;
      depths[id] = depths[Parent(id)] + 1;
      entries[id] = entries[Parent(id)];
      if (entries[id] == kNone && (IsEnd(id) || depths[id] >= kLongestPrefix)) entries[id] = id;
    }
    std::map<NodeId, std::vector<Survivor>> by_entry;
    for (const Survivor& s : blocks) {
      if (paths.Reaches(s.node)) by_entry[entries[s.node]].push_back(s);
    }
    for (auto& [entry, survivors] : by_entry)
      prefixes.push_back(PrefixTo(entry, std::move(survivors)));
    MergeNamedItems();
  }

  std::vector<Hop> HopsTo(const Survivor& s) const {
    return HopsOf(heap_.objects, paths.EdgesTo(s.node));
  }

  const ShortestPaths paths;
  std::vector<Prefix> prefixes;

 private:
  NodeId Parent(NodeId id) const { return heap_.graph.edge(paths.LastEdgeTo(id)).from; }

  bool IsEnd(NodeId id) const {
    return heap_.objects.IsTensor(id) || heap_.objects.IsAutogradNode(id) ||
           heap_.graph.node(id).kind == NodeKind::kBlock;
  }

  // Whether a person would reach into this object to drop one thing, rather than drop it whole.
  bool HasDroppableFields(NodeId id) const {
    const format::Node& node = heap_.graph.node(id);
    return node.node_class == NodeClass::kInstance ||
           (node.kind == NodeKind::kNative && heap_.objects.IsUsers(id));
  }

  // In a chain, each fold's object holds the one before, and it all hangs on the first link.
  // Between callables a link may take a few steps, as through a partial's arguments. Between
  // instances that would be no chain, but a layer inside a layer.
  bool IsFirstLink(const std::vector<Hop>& hops, size_t at) const {
    constexpr size_t kLongestLink = 3;
    const NodeId link = hops[at].to;
    const bool is_callable =
        heap_.graph.IsPython(link) && heap_.graph.ClassOf(link) == NodeClass::kOther;
    if (hops[at + 1].IsItem()) return false;
    for (size_t i = at + 1; i < hops.size() && i <= at + (is_callable ? kLongestLink : 1); ++i) {
      if (heap_.objects.TypeOf(hops[i].to) == heap_.objects.TypeOf(link))
        return subtrees_[hops[i].to].last_fold < subtrees_[link].last_fold;
    }
    return false;
  }

  // An object that gains an attribute with a new name in each fold is a container, as a ModuleDict
  // is. Two such attributes may be the best and the last, so it takes three.
  void MergeNamedItems() {
    constexpr size_t kFewestItems = 3;
    std::map<std::pair<NodeId, std::string>, std::vector<Prefix*>> siblings;
    for (Prefix& prefix : prefixes) {
      const Hop& hop = prefix.hops[prefix.cut];
      if (!hop.IsItem() && hop.EndsWith(Reference::kAttribute) &&
          subtrees_[hop.to].first_fold == subtrees_[hop.to].last_fold)
        siblings[{hop.from, heap_.objects.TypeOf(hop.to)}].push_back(&prefix);
    }
    for (const auto& [source, members] : siblings) {
      std::set<int> folds;
      std::set<std::string> keys;
      for (const Prefix* prefix : members) {
        folds.insert(subtrees_[prefix->hops[prefix->cut].to].first_fold);
        keys.insert(prefix->key);
      }
      if (folds.size() < kFewestItems || keys.size() < kFewestItems) continue;
      for (Prefix* prefix : members) {
        Hop& hop = prefix->hops[prefix->cut];
        hop.source.kind = StepSource::kContainer;
        hop.references = {{Reference::kItem}};
        prefix->key = KeyOf(*prefix);
      }
    }
  }

  size_t ChooseCut(const std::vector<Hop>& hops) const {
    size_t cut = 0;
    for (; cut + 1 < hops.size(); ++cut) {
      const Subtree& subtree = subtrees_[hops[cut].to];
      if (IsFirstLink(hops, cut)) return cut;
      // A native container has no node of its own to tell by, so the cut is at its items.
      const bool is_native_container =
          hops[cut + 1].IsItem() && !hops[cut].IsItem() && !heap_.objects.IsVisible(hops[cut].to);
      if (subtree.first_fold == subtree.last_fold && !is_native_container) break;
    }
    // A variable that leads to one fold's blocks may be a lasting object with one guilty field.
    while (!hops[cut].IsItem() && cut + 1 < hops.size() && HasDroppableFields(hops[cut].to) &&
           !hops[cut + 1].IsItem() &&
           subtrees_[hops[cut + 1].to].bytes == subtrees_[hops[cut].to].bytes &&
           !IsModel(hops, cut)) {
      ++cut;
    }
    return cut;
  }

  // A model's layers are not for cutting.
  bool IsModel(const std::vector<Hop>& hops, size_t at) const {
    return heap_.objects.TypeOf(hops.back().to) == "Parameter" &&
           !heap_.objects.IsUsers(hops[at + 1].to);
  }

  Prefix PrefixTo(NodeId entry, std::vector<Survivor> blocks) const {
    Prefix prefix{HopsOf(heap_.objects, paths.EdgesTo(entry))};
    prefix.blocks = std::move(blocks);
    prefix.cut = ChooseCut(prefix.hops);
    prefix.key = KeyOf(prefix);
    return prefix;
  }

  std::string KeyOf(const Prefix& prefix) const {
    std::string key;
    for (size_t i = 0; i <= prefix.cut; ++i) {
      const Hop& hop = prefix.hops[i];
      std::string pattern =
          Spelling(i == prefix.cut && hop.IsItem() ? AnyItem(hop) : Generalized(hop));
      // model_0 and model_1, each of one fold, are one leak. cache_fp16 and cache_fp32 are two.
      const Subtree& subtree = subtrees_[prefix.hops[i].to];
      if (subtree.first_fold == subtree.last_fold || prefix.hops[i].IsItem() ||
          !heap_.objects.IsUsers(prefix.hops[i].from))
        std::erase_if(pattern, absl::ascii_isdigit);
      absl::StrAppend(&key, pattern, "\n");
    }
    return key;
  }

  HeapModel& heap_;
  std::vector<Subtree> subtrees_;
};

using Group = std::vector<const Prefix*>;

uint64_t BytesOf(const Group& group) {
  uint64_t bytes = 0;
  for (const Prefix* prefix : group) bytes += analysis::BytesOf(prefix->blocks);
  return bytes;
}

// Largest first. A prefix whose cut lies beneath another's joins that one, and takes its cut.
std::vector<Group> GroupPrefixes(std::vector<Prefix>& prefixes) {
  std::stable_sort(prefixes.begin(), prefixes.end(),
                   [](auto& a, auto& b) { return a.key < b.key; });
  std::vector<Group> groups;
  for (Prefix& prefix : prefixes) {
    if (groups.empty() || !prefix.key.starts_with(groups.back().front()->key))
      groups.emplace_back();
    if (!groups.back().empty()) prefix.cut = groups.back().front()->cut;
    groups.back().push_back(&prefix);
  }
  std::stable_sort(groups.begin(), groups.end(),
                   [](auto& a, auto& b) { return BytesOf(a) > BytesOf(b); });
  return groups;
}

// One path for each way that the blocks hang beneath the cut, largest first.
std::vector<Path> Branches(HeapModel& heap, const PathTree& tree, const Group& group, size_t most) {
  struct Branch {
    uint64_t bytes = 0;
    const Survivor* example = nullptr;
    const Prefix* prefix = nullptr;
  };
  const size_t cut = group.front()->cut;
  std::map<std::string, Branch> by_pattern;
  for (const Prefix* prefix : group) {
    std::string pattern;
    for (size_t i = cut + 1; i < prefix->hops.size(); ++i) {
      if (!heap.objects.IsUsers(prefix->hops[i].from) && !prefix->hops[i].IsItem()) continue;
      if (prefix->hops[i].IsItem() && heap.objects.IsTensor(prefix->hops[i].to)) continue;
      if (i + 2 == prefix->hops.size() &&
          heap.objects.TypeOf(prefix->hops.back().to) == "Parameter")
        continue;
      pattern += Spelling(Generalized(prefix->hops[i]));
    }
    for (const Survivor& s : prefix->blocks) {
      Branch& branch = by_pattern[pattern];
      branch.bytes += s.block->size;
      const auto merit = [](const Survivor& x) {
        return std::tuple(x.block->size, x.fold, ~x.block->id);
      };
      if (branch.example == nullptr || merit(s) > merit(*branch.example)) {
        branch.example = &s;
        branch.prefix = prefix;
      }
    }
  }
  std::vector<Branch> branches;
  branches.reserve(by_pattern.size());
  for (const auto& [pattern, branch] : by_pattern) branches.push_back(branch);
  std::stable_sort(branches.begin(), branches.end(),
                   [](auto& a, auto& b) { return a.bytes > b.bytes; });
  std::vector<Path> paths;
  for (const Branch& branch : branches) {
    if (!paths.empty() && (paths.size() == most || branch.bytes < BytesOf(group) / kBranchDivisor))
      break;
    std::vector<Hop> hops = tree.HopsTo(*branch.example);
    if (cut < hops.size() && branch.prefix->hops[cut].IsItem() && !hops[cut].IsItem())
      hops[cut] = branch.prefix->hops[cut];
    paths.push_back(PathOf(heap.objects, Path::kFromRoot, hops, cut));
    paths.back().is_branch = paths.size() > 1;
  }
  return paths;
}

// Cuts the group's edges, with any that run beside them. Returns how many objects they led to.
size_t Cut(const HolderGraph& graph, const Group& group, EdgeSet& cut) {
  absl::flat_hash_set<EdgeId> edges;
  for (const Prefix* prefix : group) edges.insert(prefix->hops[prefix->cut].edge);
  for (const EdgeId id : edges) {
    for (const EdgeId other : graph.Incoming(graph.edge(id).to)) {
      const bool is_beside = graph.edge(other).from == graph.edge(id).from &&
                             group.front()->hops[group.front()->cut].IsItem();
      if (other == id || is_beside) cut[other] = true;
    }
  }
  return edges.size();
}

Confidence ConfidenceOf(const PathTree& tree, const Group& group) {
  std::array<uint64_t, 3> bytes = {};
  for (const Prefix* prefix : group) {
    for (const Survivor& s : prefix->blocks)
      bytes[static_cast<size_t>(tree.paths.ConfidenceOf(s.node))] += s.block->size;
  }
  if (bytes[2] > BytesOf(group) / kMinorDivisor) return Confidence::kWeak;
  return bytes[1] + bytes[2] > 0 ? Confidence::kLikely : Confidence::kCertain;
}

// Cuts the leak's holders one after another, until no root reaches its blocks.
void AddOtherHolders(HeapModel& heap, const Prefix& main, EdgeSet& cut, Suspect& suspect) {
  absl::flat_hash_set<NodeId> shown = {main.hops[main.cut].from};
  size_t holders = 1;
  for (int round = 0; round < kMostCuts && holders < kMostHolders; ++round) {
    PathTree tree(heap, suspect.blocks, cut);
    const std::vector<Group> groups = GroupPrefixes(tree.prefixes);
    if (groups.empty()) return;
    const Group& group = groups.front();
    const Prefix& prefix = *group.front();
    // Another way through the same container is the same holder, as a cache's list and dict are.
    const bool is_same =
        prefix.key == main.key ||
        std::any_of(prefix.hops.begin(), prefix.hops.begin() + prefix.cut + 1, [&](const Hop& hop) {
          return shown.contains(hop.from) && !heap.objects.IsUsers(hop.from) &&
                 !heap.graph.IsRoot(hop.from);
        });
    if (!is_same && (ConfidenceOf(tree, group) == Confidence::kWeak ||
                     BytesOf(group) < analysis::BytesOf(suspect.blocks) / kMinorDivisor))
      return;
    Cut(heap.graph, group, cut);
    if (is_same) continue;
    shown.insert(prefix.hops[prefix.cut].from);
    suspect.holders.push_back(Branches(heap, tree, group, 1).front());
    ++holders;
  }
}

// Says what is in doubt. A cycle that only a possible weak_ptr leads to may well have leaked.
void ExplainDoubt(HeapModel& heap, const PathTree& tree, Suspect& suspect) {
  const auto doubtful = std::find_if(
      suspect.blocks.begin(), suspect.blocks.end(),
      [&](const Survivor& s) { return tree.paths.ConfidenceOf(s.node) == Confidence::kWeak; });
  const std::vector<EdgeId> edges = tree.paths.EdgesTo(doubtful->node);
  const EdgeId weak = *std::find_if(edges.begin(), edges.end(), [&](EdgeId id) {
    return heap.graph.ConfidenceOf(id) == Confidence::kWeak;
  });
  if (heap.graph.StrengthOf(weak) == Strength::kDoubtful) {
    suspect.remarks.emplace_back(
        "Only a word in no known variable or field leads to it, and that may be left from earlier. "
        "If so, it has leaked.");
    return;
  }
  EdgeSet doubts = heap.liveness->NoCut();
  for (EdgeId id = 0; id < doubts.size(); ++id) {
    doubts[id] = heap.graph.ConfidenceOf(id) == Confidence::kWeak &&
                 tree.paths.LastEdgeTo(heap.graph.edge(id).to) == id;
  }
  if (heap.liveness->Rooted(doubts)[doubtful->node]) {
    suspect.remarks.emplace_back(
        "More pointers lead to it than its count has room for, so this path may be a weak or an "
        "old one. Build with -g to tell.");
    return;
  }
  suspect.verdict = Verdict::kUnknown;
  suspect.remarks.emplace_back(
      "Either this path holds it, or the path is a weak or an old pointer and it has leaked. Build "
      "with -g to tell.");
}

Suspect SuspectOf(HeapModel& heap, const PathTree& tree, const Group& group,
                  const EdgeSet& left_out, bool in_depth) {
  const Prefix& main = *group.front();
  Suspect suspect{main.key, Verdict::kRetained, ConfidenceOf(tree, group)};
  for (const Prefix* prefix : group)
    suspect.blocks.insert(suspect.blocks.end(), prefix->blocks.begin(), prefix->blocks.end());
  suspect.holders = Branches(heap, tree, group, kMostBranches);
  const format::Node& root = heap.graph.node(main.hops.front().from);
  const bool is_python =
      root.kind >= NodeKind::kPythonFrame || heap.graph.IsPython(main.hops.back().to);
  suspect.traits = is_python ? advice::kPython : advice::kNative;
  if ((root.kind == NodeKind::kPythonFrame && root.id != 0) ||
      (root.kind == NodeKind::kNativeFrame && root.id != heap.snapshot.info.thread)) {
    suspect.traits |= advice::kOtherThread;
    for (Path& path : suspect.holders) path.steps.front().is_on_other_thread = true;
  }
  if (heap.graph.NamesOfEdge(main.hops[main.cut].edge).ownership == format::Ownership::kRaw)
    suspect.traits |= advice::kRawPointer;
  if (in_depth) {
    EdgeSet cut = left_out;
    const size_t items = Cut(heap.graph, group, cut);
    if (Path& path = suspect.holders.front(); main.hops[main.cut].IsItem() && path.cut > 0 &&
                                              (suspect.traits & advice::kOtherThread) == 0) {
      path.steps[*path.cut - 1].items = items;
    }
    if (suspect.confidence == Confidence::kWeak) ExplainDoubt(heap, tree, suspect);
    AddOtherHolders(heap, main, cut, suspect);
    suspect.after_cut = heap.liveness->Alive(cut, LivenessSimulator::kUntilStable);
  }
  return suspect;
}

// The first and the last fold of the group's blocks.
std::pair<int, int> FoldsOf(const Group& group) {
  std::pair folds(INT_MAX, INT_MIN);
  for (const Prefix* prefix : group) {
    for (const Survivor& s : prefix->blocks)
      folds = {std::min(folds.first, s.fold), std::max(folds.second, s.fold)};
  }
  return folds;
}

// A loop's variable also has the latest item of the list that it was added to, and is the shorter
// path. Returns the edges to avoid so that the item stays with the others, or nothing if no item
// would.
std::optional<EdgeSet> AliasesOfLatest(HeapModel& heap, const std::vector<Survivor>& blocks,
                                       const EdgeSet& left_out) {
  constexpr int kMostAliases = 3;  // Of one item. Each costs a search of the whole graph.
  const auto [first, last] = std::ranges::minmax(blocks, {}, &Survivor::fold);
  if (first.fold == last.fold) return std::nullopt;
  EdgeSet avoided = left_out;
  std::optional<EdgeSet> best;
  uint64_t most_gathered = 0;
  for (int round = 0; round <= kMostAliases; ++round) {
    PathTree tree(heap, blocks, avoided);
    EdgeSet next = avoided;
    uint64_t gathered = 0;
    for (const Group& group : GroupPrefixes(tree.prefixes)) {
      const auto [from, to] = FoldsOf(group);
      if (from != to) {
        gathered += BytesOf(group);
      } else if (to == last.fold && !group.front()->hops[group.front()->cut].IsItem()) {
        Cut(heap.graph, group, next);
      }
    }
    if (round > 0 && gathered > most_gathered) best = avoided;
    most_gathered = std::max(most_gathered, gathered);
    if (next == avoided) break;
    avoided = std::move(next);
  }
  return best;
}

}  // namespace

std::vector<Suspect> GroupRetained(HeapModel& heap, const std::vector<Survivor>& blocks,
                                   size_t explained, const EdgeSet& left_out) {
  std::vector<Suspect> suspects;
  std::vector<Survivor> rest = blocks;
  if (const auto aliases =
          blocks.empty() ? std::nullopt : AliasesOfLatest(heap, blocks, left_out)) {
    PathTree tree(heap, blocks, *aliases);
    absl::flat_hash_set<const format::Block*> taken;
    for (const Group& group : GroupPrefixes(tree.prefixes)) {
      if (const auto [from, to] = FoldsOf(group); from == to) continue;
      suspects.push_back(SuspectOf(heap, tree, group, left_out, suspects.size() < explained));
      for (const Survivor& s : suspects.back().blocks) taken.insert(s.block);
    }
    std::erase_if(rest, [&](const Survivor& s) { return taken.contains(s.block); });
  }
  PathTree tree(heap, rest, left_out);
  for (const Group& group : GroupPrefixes(tree.prefixes))
    suspects.push_back(SuspectOf(heap, tree, group, left_out, suspects.size() < explained));
  return suspects;
}

}  // namespace vramtrace::analysis
