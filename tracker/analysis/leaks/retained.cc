// Turns the blocks that roots reach into suspects, each with its paths and its other holders.
#include <algorithm>
#include <map>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "tracker/analysis/advice/fixes.h"
#include "tracker/analysis/advice/path_tests.h"
#include "tracker/analysis/leaks/contents.h"
#include "tracker/analysis/leaks/path_tree.h"
#include "tracker/analysis/leaks/release.h"
#include "tracker/analysis/leaks/suspects.h"
#include "tracker/common/base/size.h"

namespace vramtrace::analysis {
namespace {

using format::NodeKind;

// More would not fit on a screen.
constexpr size_t kMostHolders = 4;
constexpr size_t kMostBranches = 4;
constexpr int kMostCuts = 12;  // Each costs a search of the whole graph.
// A branch is shown if it leads to a hundredth of the finding. A second holder is shown, and a weak
// path makes the finding weak, if it leads to a tenth.
constexpr uint64_t kBranchDivisor = 100;
constexpr uint64_t kMinorDivisor = 10;

bool IsCutAtVariable(const Group& group) {
  return !group.front()->hop_to_cut().IsItem() && !group.front()->is_named_item;
}

// By steps, the value of one variable may well be from several.
bool IsPile(const HeapModel& heap, const Group& group) {
  const auto [from, to] = FoldsOf(group);
  return from != to && (heap.periods.empty() || !IsCutAtVariable(group));
}

// What tells the prefix's way to its blocks from the others of its group. A model's layers do not.
std::string BranchPattern(const HeapModel& heap, const Prefix& prefix) {
  const std::vector<Hop>& hops = prefix.hops;
  const bool is_in_layer = std::ranges::any_of(std::span(hops).first(prefix.cut), &Hop::is_layer);
  std::string pattern =
      prefix.cut > 0 && !is_in_layer ? Spelling(Generalized(hops[prefix.cut - 1])) : "";
  for (size_t i = prefix.cut + 1; i < hops.size(); ++i) {
    if (!heap.objects.IsUsers(hops[i].from) && !hops[i].IsItem()) continue;
    if (hops[i].IsItem() && heap.objects.IsTensor(hops[i].to)) continue;
    if (i + 2 == hops.size() && heap.objects.TypeOf(hops.back().to) == "Parameter") continue;
    pattern += Spelling(Generalized(hops[i]));
  }
  return pattern;
}

// One path for each way that the blocks hang beneath the cut, largest first.
std::vector<Path> Branches(HeapModel& heap, const PathTree& tree, const Group& group, size_t most) {
  struct Branch {
    uint64_t bytes = 0;
    const Survivor* example = nullptr;
    const Prefix* prefix = nullptr;
  };
  std::map<std::string, Branch> by_pattern;
  for (const Prefix* prefix : group) {
    Branch& branch = by_pattern[BranchPattern(heap, *prefix)];
    for (const Survivor& s : prefix->blocks) {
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
  std::ranges::stable_sort(branches, std::greater(), &Branch::bytes);

  std::vector<Path> paths;
  for (const Branch& branch : branches) {
    if (!paths.empty() && (paths.size() == most || branch.bytes < BytesOf(group) / kBranchDivisor))
      break;
    const Prefix& prefix = *branch.prefix;
    Path& path = paths.emplace_back(
        PathOf(heap.objects, Path::kFromRoot, tree.HopsTo(prefix, *branch.example), prefix.cut));
    path.is_branch = paths.size() > 1;
    path.is_cut_in_library = advice::IsCutInLibrary(path);
  }
  return paths;
}

Confidence ConfidenceOf(const PathTree& tree, const Group& group) {
  std::array<uint64_t, 3> bytes = {};
  for (const Prefix* prefix : group) {
    for (const Survivor& s : prefix->blocks)
      bytes[static_cast<size_t>(tree.paths().ConfidenceOf(s.node))] += s.block->size;
  }
  if (bytes[2] > BytesOf(group) / kMinorDivisor) return Confidence::kWeak;
  return bytes[1] + bytes[2] > 0 ? Confidence::kLikely : Confidence::kCertain;
}

// Cuts the leak's holders one after another, until no root reaches its blocks. Returns the edges of
// those that are shown. The release must cut the minor ones too.
EdgeSet AddOtherHolders(HeapModel& heap, const Group& main_group, EdgeSet cut, Suspect& suspect) {
  const Prefix& main = *main_group.front();
  ReleasePlan plan(heap);
  plan.Add(main_group);
  absl::flat_hash_set<NodeId> shown = {main.hop_to_cut().from};
  std::optional<EdgeSet> shown_cut;
  size_t holders = 1;
  for (int round = 0; round < kMostCuts && (!shown_cut || plan.is_possible()); ++round) {
    const PathTree tree(heap, suspect.blocks, cut);
    if (tree.groups().empty()) break;
    const Group& group = tree.groups().front();
    const Prefix& prefix = *group.front();
    // Another way through the same container is the same holder, as a cache's list and dict are.
    const bool is_same =
        prefix.key == main.key ||
        std::any_of(prefix.hops.begin(), prefix.hops.begin() + prefix.cut + 1, [&](const Hop& hop) {
          return shown.contains(hop.from) && !heap.objects.IsUsers(hop.from) &&
                 !heap.graph.IsRoot(hop.from);
        });
    if (!is_same && !shown_cut &&
        (holders == kMostHolders || ConfidenceOf(tree, group) == Confidence::kWeak ||
         BytesOf(group) < BytesOf(suspect.blocks) / kMinorDivisor))
      shown_cut = cut;
    // What is left is too little to be worth another statement.
    if (shown_cut && BytesOf(group) < BytesOf(suspect.blocks) / (2 * kBranchDivisor)) break;
    plan.Add(group);
    Cut(heap.graph, group, cut);
    if (is_same || shown_cut) continue;
    shown.insert(prefix.hop_to_cut().from);
    suspect.holders.push_back(Branches(heap, tree, group, 1).front());
    if (IsPile(heap, group)) suspect.traits |= advice::kSecondPile;
    ++holders;
  }
  if (suspect.confidence != Confidence::kWeak) suspect.release = plan.Finish(suspect.blocks, cut);
  return shown_cut.value_or(cut);
}

// Says what is in doubt. A cycle that only a possible weak_ptr leads to may well have leaked.
void ExplainDoubt(HeapModel& heap, const PathTree& tree, Suspect& suspect) {
  const auto doubtful = std::find_if(
      suspect.blocks.begin(), suspect.blocks.end(),
      [&](const Survivor& s) { return tree.paths().ConfidenceOf(s.node) == Confidence::kWeak; });
  const std::vector<EdgeId> edges = tree.paths().EdgesTo(doubtful->node);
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
                 tree.paths().LastEdgeTo(heap.graph.edge(id).to) == id;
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

// Says beside the container or thread-local at the cut how much of it the finding has.
void CountItems(const HeapModel& heap, const Group& group, Suspect& suspect) {
  absl::flat_hash_set<EdgeId> items;
  absl::flat_hash_set<NodeId> containers;
  absl::flat_hash_set<NodeId> threads;
  const Prefix& main = *group.front();
  for (const Prefix* prefix : group) {
    items.insert(prefix->hop_to_cut().edge);
    containers.insert(prefix->hop_to_cut().from);
    threads.insert(heap.graph.edge(prefix->hop_to_cut().edge).from);
  }
  Path& path = suspect.holders.front();
  if (path.cut == 0U || (suspect.traits & advice::kOtherThread) != 0) return;
  PathStep& holder = path.steps[*path.cut - 1];
  const Hop& hop = main.hop_to_cut();
  if (heap.objects.IsThreadLocal(hop.from)) holder.threads = threads.size();
  // The figure stands beside one container, so it cannot be that of several.
  if ((!hop.IsItem() && !main.is_named_item) || containers.size() > 1) return;
  holder.items = items.size();
  if (hop.IsItem() && heap.graph.IsPython(hop.from))
    holder.all_items = heap.graph.node(hop.from).size;
  if (items.size() == 1 && hop.EndsWith(Reference::kKey))
    holder.only_key = hop.references.back().name;
  if (items.size() >= holder.all_items) suspect.bytes_per_item = BytesOf(group) / items.size();
}

// How far the peak could rise, as of the last fold that knew the device's capacity.
uint64_t RoomOn(format::Device device, const format::Snapshot& snapshot) {
  uint64_t room = UINT64_MAX;
  for (const format::Fold& fold : snapshot.folds) {
    for (const format::Usage& usage : fold.usage) {
      if (usage.device == device && usage.capacity != 0)
        room = usage.capacity - std::min(usage.capacity, usage.unmapped_peak());
    }
  }
  return room;
}

// A bound does not count if it is far off or beyond the card. One on kept graphs hides a mistake.
void NoteBound(const HeapModel& heap, const Group& group, Suspect& suspect) {
  constexpr uint64_t kFarthestBound = 10;  // In multiples of the length.
  const Hop& hop = group.front()->hop_to_cut();
  const format::Node& deque = heap.graph.node(hop.from);
  if (deque.max_length == 0 || deque.size == 0 || !hop.IsItem()) return;
  const double times = static_cast<double>(deque.max_length) / static_cast<double>(deque.size);
  const auto when_full =
      static_cast<uint64_t>(std::min(static_cast<double>(BytesOf(group)) * times, 1e18));
  suspect.is_bounded = deque.max_length <= kFarthestBound * deque.size &&
                       when_full - BytesOf(group) <= RoomOn(suspect.device(), heap.snapshot) &&
                       !advice::Any<advice::IsGradFn>(suspect.holders.front());
  if (deque.size == deque.max_length) return;
  suspect.remarks.push_back(absl::StrCat("This deque stops at ", deque.max_length,
                                         " items, which is about ", FormatSize(when_full), "."));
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
  for (const Prefix* prefix : group) suspect.traits |= prefix->traits & advice::kChain;
  suspect.traits |= main.traits;
  if ((root.kind == NodeKind::kPythonFrame && root.id != 0) ||
      (root.kind == NodeKind::kNativeFrame && root.id != heap.snapshot.info.thread)) {
    suspect.traits |= advice::kOtherThread;
    for (Path& path : suspect.holders) path.steps.front().is_on_other_thread = true;
  }
  if (heap.graph.NamesOfEdge(main.hop_to_cut().edge).ownership == format::Ownership::kRaw)
    suspect.traits |= advice::kRawPointer;
  NoteBound(heap, group, suspect);
  if (in_depth) {
    CountItems(heap, group, suspect);
    DescribeContents(heap, group, suspect);
    if (suspect.confidence == Confidence::kWeak) ExplainDoubt(heap, tree, suspect);
    EdgeSet cut = left_out;
    Cut(heap.graph, group, cut);
    suspect.after_cut = heap.liveness->Alive(AddOtherHolders(heap, group, cut, suspect),
                                             LivenessSimulator::kUntilStable);
  }
  return suspect;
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
    const PathTree tree(heap, blocks, avoided);
    EdgeSet next = avoided;
    uint64_t gathered = 0;
    for (const Group& group : tree.groups()) {
      const bool is_latest = !heap.periods.empty() || FoldsOf(group).second == last.fold;
      if (IsPile(heap, group)) {
        gathered += BytesOf(group);
      } else if (is_latest && IsCutAtVariable(group)) {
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
    const PathTree tree(heap, blocks, *aliases);
    absl::flat_hash_set<const format::Block*> taken;
    for (const Group& group : tree.groups()) {
      if (!IsPile(heap, group)) continue;
      suspects.push_back(SuspectOf(heap, tree, group, left_out, suspects.size() < explained));
      for (const Survivor& s : suspects.back().blocks) taken.insert(s.block);
    }
    std::erase_if(rest, [&](const Survivor& s) { return taken.contains(s.block); });
  }
  const PathTree tree(heap, rest, left_out);
  for (const Group& group : tree.groups())
    suspects.push_back(SuspectOf(heap, tree, group, left_out, suspects.size() < explained));
  return suspects;
}

}  // namespace vramtrace::analysis
