// Groups the blocks that roots reach. A leak is the place where the folds' leftovers part ways:
// the container that gains an item in each fold, or else the variable that holds the last one's.
#include <algorithm>
#include <climits>
#include <map>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "tracker/analysis/advice/fixes.h"
#include "tracker/analysis/graph/routes.h"
#include "tracker/analysis/leaks/leaks.h"

namespace vramtrace::analysis {
namespace {

using format::NodeClass;
using format::NodeKind;

constexpr size_t kMostHolders = 4;
constexpr size_t kMostBranches = 4;
constexpr int kMostCuts = 12;
constexpr size_t kLongestLead = 256;  // Edges from a root. No cut is looked for further down.

// What the routes through a node lead to.
struct Share {
  int first_fold = INT_MAX;
  int last_fold = INT_MIN;
  uint64_t bytes = 0;
};

// The start of some blocks' routes, as far as the step to cut.
struct Lead {
  std::vector<Hop> hops;
  size_t cut = 0;
  std::string key;
  std::vector<Survivor> blocks;
};

// The routes to a set of blocks, with what has been cut so far left out.
class Tree {
 public:
  Tree(Scene& scene, const std::vector<Survivor>& blocks, const EdgeSet& cut)
      : routes(scene.graph, scene.namer, scene.roots, [&](EdgeId id) { return !cut[id]; }),
        scene_(scene),
        shares_(scene.graph.node_count()) {
    for (const Survivor& s : blocks) shares_[s.node] = {s.fold, s.fold, s.block->size};
    for (auto id = routes.order().rbegin(); id != routes.order().rend(); ++id) {
      if (routes.LastEdgeTo(*id) == kNone) continue;
      const Share& share = shares_[*id];
      Share& above = shares_[Parent(*id)];
      above = {std::min(above.first_fold, share.first_fold),
               std::max(above.last_fold, share.last_fold), above.bytes + share.bytes};
    }
    // Blocks beneath one tensor share its lead, which keeps long autograd chains linear.
    std::vector<NodeId> entries(shares_.size(), kNone);
    std::vector<uint32_t> depths(shares_.size());
    for (const NodeId id : routes.order()) {
      if (routes.LastEdgeTo(id) == kNone) continue;
      depths[id] = depths[Parent(id)] + 1;
      entries[id] = entries[Parent(id)];
      if (entries[id] == kNone && (IsEnd(id) || depths[id] >= kLongestLead)) entries[id] = id;
    }
    std::map<NodeId, std::vector<Survivor>> by_entry;
    for (const Survivor& s : blocks) {
      if (routes.Reaches(s.node)) by_entry[entries[s.node]].push_back(s);
    }
    for (auto& [entry, survivors] : by_entry) leads.push_back(LeadTo(entry, std::move(survivors)));
  }

  std::vector<Hop> HopsTo(const Survivor& s) const {
    return scene_.namer.HopsOf(routes.EdgesTo(s.node));
  }

  const Routes routes;
  std::vector<Lead> leads;

 private:
  NodeId Parent(NodeId id) const { return scene_.graph.edge(routes.LastEdgeTo(id)).from; }

  bool IsEnd(NodeId id) const {
    return scene_.namer.IsTensor(id) || scene_.namer.IsAutogradNode(id) ||
           scene_.graph.node(id).kind == NodeKind::kBlock;
  }

  // Whether a person would reach into this object to drop one thing, rather than drop it whole.
  bool IsOpen(NodeId id) const {
    const format::Node& node = scene_.graph.node(id);
    return node.node_class == NodeClass::kInstance ||
           (node.kind == NodeKind::kNative && scene_.namer.IsUsers(id));
  }

  size_t ChooseCut(const std::vector<Hop>& hops) const {
    size_t cut = 0;
    for (; cut + 1 < hops.size(); ++cut) {
      const Share& share = shares_[hops[cut].to];
      // In a chain, each fold's object holds the one before, and it all hangs on the first link.
      const bool is_chain =
          !hops[cut + 1].is_item &&
          scene_.namer.TypeOf(hops[cut].to) == scene_.namer.TypeOf(hops[cut + 1].to) &&
          shares_[hops[cut + 1].to].last_fold < share.last_fold;
      if (is_chain) return cut;
      // A native container has no node of its own to tell by, so the cut is at its items.
      const bool is_native_container =
          hops[cut + 1].is_item && !hops[cut].is_item && !scene_.namer.IsVisible(hops[cut].to);
      if (share.first_fold == share.last_fold && !is_native_container) break;
    }
    // A variable that leads to one fold's blocks may be a lasting object with one guilty field.
    while (!hops[cut].is_item && cut + 1 < hops.size() && IsOpen(hops[cut].to) &&
           !hops[cut + 1].is_item &&
           shares_[hops[cut + 1].to].bytes == shares_[hops[cut].to].bytes && !IsModel(hops, cut)) {
      ++cut;
    }
    return cut;
  }

  // A model's layers are not for cutting.
  bool IsModel(const std::vector<Hop>& hops, size_t at) const {
    return scene_.namer.TypeOf(hops.back().to) == "Parameter" &&
           !scene_.namer.IsUsers(hops[at + 1].to);
  }

  Lead LeadTo(NodeId entry, std::vector<Survivor> blocks) const {
    Lead lead{scene_.namer.HopsOf(routes.EdgesTo(entry))};
    lead.blocks = std::move(blocks);
    lead.cut = ChooseCut(lead.hops);
    for (size_t i = 0; i <= lead.cut; ++i) {
      std::string pattern = i == lead.cut && lead.hops[i].is_item ? "[*]" : PatternOf(lead.hops[i]);
      // model_0 and model_1, each of one fold, are one leak. cache_fp16 and cache_fp32 are two.
      const Share& share = shares_[lead.hops[i].to];
      if (share.first_fold == share.last_fold || lead.hops[i].is_item ||
          !scene_.namer.IsUsers(lead.hops[i].from))
        std::erase_if(pattern, absl::ascii_isdigit);
      absl::StrAppend(&lead.key, pattern, "\n");
    }
    return lead;
  }

  Scene& scene_;
  std::vector<Share> shares_;
};

using Group = std::vector<const Lead*>;

uint64_t BytesOf(const Group& group) {
  uint64_t bytes = 0;
  for (const Lead* lead : group) bytes += analysis::BytesOf(lead->blocks);
  return bytes;
}

// Largest first. A lead whose cut lies beneath another's joins that one, and takes its cut.
std::vector<Group> GroupLeads(std::vector<Lead>& leads) {
  std::stable_sort(leads.begin(), leads.end(), [](auto& a, auto& b) { return a.key < b.key; });
  std::vector<Group> groups;
  for (Lead& lead : leads) {
    if (groups.empty() || !lead.key.starts_with(groups.back().front()->key)) groups.emplace_back();
    if (!groups.back().empty()) lead.cut = groups.back().front()->cut;
    groups.back().push_back(&lead);
  }
  std::stable_sort(groups.begin(), groups.end(),
                   [](auto& a, auto& b) { return BytesOf(a) > BytesOf(b); });
  return groups;
}

// One path for each way that the blocks hang beneath the cut, largest first.
std::vector<Path> Branches(Scene& scene, const Tree& tree, const Group& group, size_t most) {
  struct Branch {
    uint64_t bytes = 0;
    const Survivor* example = nullptr;
  };
  const size_t cut = group.front()->cut;
  std::map<std::string, Branch> by_pattern;
  for (const Lead* lead : group) {
    std::string pattern;
    for (size_t i = cut + 1; i < lead->hops.size(); ++i) {
      if (!scene.namer.IsUsers(lead->hops[i].from) && !lead->hops[i].is_item) continue;
      if (lead->hops[i].is_item && scene.namer.IsTensor(lead->hops[i].to)) continue;
      if (i + 2 == lead->hops.size() && scene.namer.TypeOf(lead->hops.back().to) == "Parameter")
        continue;
      pattern += PatternOf(lead->hops[i]);
    }
    for (const Survivor& s : lead->blocks) {
      Branch& branch = by_pattern[pattern];
      branch.bytes += s.block->size;
      const auto merit = [](const Survivor& x) {
        return std::tuple(x.block->size, x.fold, ~x.block->id);
      };
      if (branch.example == nullptr || merit(s) > merit(*branch.example)) branch.example = &s;
    }
  }
  std::vector<Branch> branches;
  branches.reserve(by_pattern.size());
  for (const auto& [pattern, branch] : by_pattern) branches.push_back(branch);
  std::stable_sort(branches.begin(), branches.end(),
                   [](auto& a, auto& b) { return a.bytes > b.bytes; });
  std::vector<Path> paths;
  for (const Branch& branch : branches) {
    if (!paths.empty() && (paths.size() == most || branch.bytes < BytesOf(group) / 100)) break;
    paths.push_back(scene.namer.PathOf(Path::kFromRoot, tree.HopsTo(*branch.example), cut));
    paths.back().is_branch = paths.size() > 1;
  }
  return paths;
}

// Cuts the group's edges, with any that run beside them. Returns how many objects they led to.
size_t Cut(const HolderGraph& graph, const Group& group, EdgeSet& cut) {
  absl::flat_hash_set<EdgeId> edges;
  for (const Lead* lead : group) edges.insert(lead->hops[lead->cut].edge);
  for (const EdgeId id : edges) {
    for (const EdgeId other : graph.Incoming(graph.edge(id).to)) {
      const bool is_beside = graph.edge(other).from == graph.edge(id).from &&
                             group.front()->hops[group.front()->cut].is_item;
      if (other == id || is_beside) cut[other] = true;
    }
  }
  return edges.size();
}

Confidence ConfidenceOf(const Tree& tree, const Group& group) {
  std::array<uint64_t, 3> bytes = {};
  for (const Lead* lead : group) {
    for (const Survivor& s : lead->blocks)
      bytes[static_cast<size_t>(tree.routes.ConfidenceOf(s.node))] += s.block->size;
  }
  if (bytes[2] > BytesOf(group) / 10) return Confidence::kWeak;
  return bytes[1] + bytes[2] > 0 ? Confidence::kLikely : Confidence::kCertain;
}

// Cuts the leak's holders one after another, until no root reaches its blocks.
void AddOtherHolders(Scene& scene, const Lead& main, EdgeSet& cut, Leak& leak) {
  absl::flat_hash_set<NodeId> shown = {main.hops[main.cut].from};
  size_t holders = 1;
  for (int round = 0; round < kMostCuts && holders < kMostHolders; ++round) {
    Tree tree(scene, leak.blocks, cut);
    const std::vector<Group> groups = GroupLeads(tree.leads);
    if (groups.empty()) return;
    const Group& group = groups.front();
    const Lead& lead = *group.front();
    // Another way through the same container is the same holder, as a cache's list and dict are.
    const bool is_same =
        lead.key == main.key ||
        std::any_of(lead.hops.begin(), lead.hops.begin() + lead.cut + 1, [&](const Hop& hop) {
          return shown.contains(hop.from) && !scene.namer.IsUsers(hop.from) &&
                 !scene.graph.IsRoot(hop.from);
        });
    if (!is_same && (ConfidenceOf(tree, group) == Confidence::kWeak ||
                     BytesOf(group) < analysis::BytesOf(leak.blocks) / 10))
      return;
    Cut(scene.graph, group, cut);
    if (is_same) continue;
    shown.insert(lead.hops[lead.cut].from);
    leak.holders.push_back(Branches(scene, tree, group, 1).front());
    ++holders;
  }
}

// Says what is in doubt. A cycle that only a possible weak_ptr leads to may well have leaked.
void ExplainDoubt(Scene& scene, const Tree& tree, Leak& leak) {
  const auto doubtful = std::find_if(
      leak.blocks.begin(), leak.blocks.end(),
      [&](const Survivor& s) { return tree.routes.ConfidenceOf(s.node) == Confidence::kWeak; });
  const std::vector<EdgeId> edges = tree.routes.EdgesTo(doubtful->node);
  const EdgeId weak = *std::find_if(edges.begin(), edges.end(), [&](EdgeId id) {
    return scene.graph.ConfidenceOf(id) == Confidence::kWeak;
  });
  if (scene.graph.RankOf(weak) == Rank::kDoubtful) {
    leak.remarks.emplace_back(
        "Only a word in no known variable or field leads to it, and that may be left from earlier. "
        "If so, it has leaked.");
    return;
  }
  EdgeSet doubts = scene.fate->NoCut();
  for (EdgeId id = 0; id < doubts.size(); ++id) {
    doubts[id] = scene.graph.ConfidenceOf(id) == Confidence::kWeak &&
                 tree.routes.LastEdgeTo(scene.graph.edge(id).to) == id;
  }
  if (scene.fate->Rooted(doubts)[doubtful->node]) {
    leak.remarks.emplace_back(
        "More pointers lead to it than its count has room for, so this path may be a weak or an "
        "old one. Build with -g to tell.");
    return;
  }
  leak.verdict = Verdict::kUnknown;
  leak.remarks.emplace_back(
      "Either this path holds it, or the path is a weak or an old pointer and it has leaked. Build "
      "with -g to tell.");
}

}  // namespace

std::vector<Leak> GroupRetained(Scene& scene, const std::vector<Survivor>& blocks, size_t explained,
                                const EdgeSet& left_out) {
  Tree tree(scene, blocks, left_out);
  std::vector<Leak> leaks;
  for (const Group& group : GroupLeads(tree.leads)) {
    const Lead& main = *group.front();
    Leak leak{main.key, Verdict::kRetained, ConfidenceOf(tree, group)};
    for (const Lead* lead : group)
      leak.blocks.insert(leak.blocks.end(), lead->blocks.begin(), lead->blocks.end());
    leak.holders = Branches(scene, tree, group, kMostBranches);
    const format::Node& root = scene.graph.node(main.hops.front().from);
    const bool is_python =
        root.kind >= NodeKind::kPythonFrame || scene.graph.IsPython(main.hops.back().to);
    leak.traits = is_python ? rules::kPython : rules::kNative;
    if ((root.kind == NodeKind::kPythonFrame && root.id != 0) ||
        (root.kind == NodeKind::kNativeFrame && root.id != scene.snapshot.info.thread)) {
      leak.traits |= rules::kOtherThread;
      for (Path& path : leak.holders) path.steps.front().detail += ", on another thread";
    }
    if (scene.graph.NamesOfEdge(main.hops[main.cut].edge).ownership == format::Ownership::kRaw)
      leak.traits |= rules::kRawPointer;
    if (leaks.size() < explained) {
      EdgeSet cut = left_out;
      const size_t items = Cut(scene.graph, group, cut);
      if (Path& path = leak.holders.front();
          main.hops[main.cut].is_item && path.cut > 0 && (leak.traits & rules::kOtherThread) == 0) {
        absl::StrAppend(&path.steps[*path.cut - 1].detail,
                        path.steps[*path.cut - 1].detail.empty() ? "" : ", ", items,
                        items == 1 ? " item" : " items");
      }
      if (leak.confidence == Confidence::kWeak) ExplainDoubt(scene, tree, leak);
      AddOtherHolders(scene, main, cut, leak);
      leak.after_cut = scene.fate->Alive(cut, Fate::kUntilStable);
    }
    leaks.push_back(std::move(leak));
  }
  return leaks;
}

}  // namespace vramtrace::analysis
