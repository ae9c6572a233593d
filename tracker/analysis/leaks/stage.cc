#include "tracker/analysis/leaks/stage.h"

#include <algorithm>
#include <iterator>
#include <set>

#include "absl/strings/str_cat.h"
#include "tracker/common/format/brief.h"

namespace vramtrace::analysis {
namespace {

using format::Block;
using format::Snapshot;
using Blocks = Stage::Blocks;
using Ids = absl::flat_hash_set<uint64_t>;

// A witness's block, and the leak that it is in there.
struct Fellow {
  size_t leak = 0;
  Survivor survivor;
  bool is_live = false;    // In the snapshot that is spoken for.
  bool is_latest = false;  // The witness's last fold made it.
};

// Which fellow each block follows.
using Matches = absl::flat_hash_map<uint64_t, const Fellow*>;

bool IsOfFolds(const Snapshot& snapshot, const Block& block) {
  return !block.is_segment && !snapshot.folds.empty() &&
         block.id >= snapshot.folds.front().first_block;
}

std::string MomentOf(const Snapshot& witness) {
  if (witness.info.fold != 0) return absl::StrCat("as fold ", witness.info.fold - 1, " ended");
  return witness.info.name == "exit" ? "at exit" : "for an analysis";
}

// A leak either gathers blocks from fold to fold, or has places that each fold fills anew, as a
// variable has. The newest blocks take those places, and the rest go to the leak that gathers.
// Returns false, and matches nothing, if there are several that do.
bool Match(Blocks blocks, const std::vector<const Fellow*>& fellows, const Blocks& known,
           Matches& matches) {
  std::map<size_t, const Fellow*> last;
  std::set<size_t> gathering;
  for (const Fellow* fellow : fellows) {
    const Fellow*& other = last.try_emplace(fellow->leak, fellow).first->second;
    if (other->survivor.fold != fellow->survivor.fold) gathering.insert(fellow->leak);
    other = fellow;
  }
  const bool has_gathered = !gathering.empty();
  std::vector<const Fellow*> places;
  for (const Fellow* fellow : fellows) {
    if (has_gathered && gathering.contains(fellow->leak)) continue;
    if (!fellow->is_live || (has_gathered && fellow->is_latest)) {
      places.push_back(fellow);
    } else if (!has_gathered) {
      gathering.insert(fellow->leak);
    }
  }
  if (gathering.size() > 1) return false;
  // A block that has lost its place to a newer one, and lives on, has been gathered.
  Ids placed;
  for (const Fellow* place : places) placed.insert(place->survivor.block->id);
  std::copy_if(known.begin(), known.end(), std::back_inserter(blocks),
               [&](const Block* block) { return placed.contains(block->id); });
  std::sort(blocks.begin(), blocks.end(), [](auto* a, auto* b) { return a->id < b->id; });
  for (; !places.empty() && !blocks.empty(); places.pop_back(), blocks.pop_back())
    matches[blocks.back()->id] = places.back();
  if (gathering.empty()) return true;
  absl::flat_hash_map<uint64_t, const Fellow*> by_size;
  for (const Fellow* fellow : fellows) {
    if (gathering.contains(fellow->leak)) by_size[fellow->survivor.block->size] = fellow;
  }
  for (const Block* block : blocks)
    matches[block->id] = by_size.try_emplace(block->size, last[*gathering.begin()]).first->second;
  return true;
}

// One line may feed several holders, whose blocks then have to differ in size.
void MatchKin(const Blocks& blocks, const std::vector<const Fellow*>& fellows, const Blocks& known,
              Matches& matches) {
  std::map<uint64_t, std::pair<Blocks, std::vector<const Fellow*>>> by_size;
  for (const Block* block : blocks) by_size[block->size].first.push_back(block);
  bool is_one_leak = true;
  for (const Fellow* fellow : fellows) {
    by_size[fellow->survivor.block->size].second.push_back(fellow);
    is_one_leak &= fellow->leak == fellows.front()->leak;
  }
  const bool has_new_size = std::any_of(by_size.begin(), by_size.end(),
                                        [](auto& group) { return group.second.second.empty(); });
  if ((is_one_leak || has_new_size) && Match(blocks, fellows, known, matches)) return;
  for (const auto& [size, group] : by_size) {
    if (!group.first.empty()) Match(group.first, group.second, known, matches);
  }
}

}  // namespace

Stage::Witness::Witness(const Snapshot& snapshot)
    : scene(snapshot), rooted(scene.fate->Rooted(scene.fate->NoCut())) {
  absl::flat_hash_map<uint32_t, std::string> paths;
  for (const Block& block : snapshot.blocks) {
    if (scene.graph.NodeOfBlock(block.id) == kNone) continue;
    blocks[block.id] = &block;
    if (block.stack == 0 || !IsOfFolds(snapshot, block)) continue;
    const auto [path, is_new] = paths.try_emplace(block.stack);
    if (is_new) path->second = scene.stacks.PathKey(block.stack);
    kin[{block.device, path->second}].push_back(&block);
  }
  // Those with no root come first, for TrustIn.
  for (auto& [key, fellows] : kin) {
    std::stable_partition(fellows.begin(), fellows.end(), [&](const Block* block) {
      return !rooted[scene.graph.NodeOfBlock(block->id)];
    });
  }
}

Stage::Stage(const Snapshot& snapshot, const Witnesses& witnesses) : snapshot_(snapshot) {
  if (!witnesses.earlier && !witnesses.later) {
    scene_.emplace(snapshot);
    return;
  }
  Stacks stacks(snapshot);
  for (const Block& block : snapshot.blocks) {
    if (!paths_.contains(block.stack)) paths_[block.stack] = stacks.PathKey(block.stack);
  }
  if (witnesses.earlier) chosen_ = &earlier_.emplace(*witnesses.earlier);
  if (witnesses.later) {
    later_.emplace(*witnesses.later);
    if (!earlier_ || BytesExplainedBy(*later_) >= BytesExplainedBy(*earlier_)) chosen_ = &*later_;
  }
  Graft();
  scene_.emplace(grafted_);
}

Stage::Trust Stage::TrustIn(const Witness& witness, const Block& block) {
  const format::SnapshotInfo& info = witness.scene.snapshot.info;
  const bool is_prompt = info.name != "exit" && info.end_block == snapshot_.info.end_block;
  if (!IsLater(witness) || is_prompt || witness.rooted[witness.scene.graph.NodeOfBlock(block.id)])
    return Trust::kFull;
  if (!earlier_) return Trust::kDoubtful;
  const auto fellows = earlier_->kin.find({block.device, paths_[block.stack]});
  if (fellows == earlier_->kin.end()) return Trust::kDoubtful;
  const NodeId first = earlier_->scene.graph.NodeOfBlock(fellows->second.front()->id);
  return earlier_->rooted[first] ? Trust::kNone : Trust::kFull;
}

uint64_t Stage::BytesExplainedBy(const Witness& witness) {
  uint64_t bytes = 0;
  for (const Block& block : snapshot_.blocks) {
    if (!IsOfFolds(snapshot_, block)) continue;
    const bool is_explained =
        witness.blocks.contains(block.id)
            ? TrustIn(witness, block) != Trust::kNone
            : !IsLater(witness) && witness.kin.contains({block.device, paths_[block.stack]});
    if (is_explained) bytes += block.size;
  }
  return bytes;
}

void Stage::Graft() {
  const Snapshot& from = chosen_->scene.snapshot;
  grafted_ = snapshot_;
  grafted_.nodes = from.nodes;
  grafted_.edges = from.edges;
  grafted_.node_names = from.node_names;
  grafted_.edge_names = from.edge_names;
  // Of two records for one block, the later counts.
  grafted_.owners.insert(grafted_.owners.begin(), from.owners.begin(), from.owners.end());
  const bool is_spaced_out = snapshot_.info.native_gap == format::kSpacedOut;
  grafted_.notes.push_back({absl::StrCat(
      is_spaced_out ? "Holder graphs were spaced out" : "The last fold has no holder graph",
      ": the bytes are as fold ", snapshot_.info.fold - 1, " ended, and the holders were read ",
      MomentOf(from), ".", is_spaced_out ? " --graph-every 1 reads them for every fold." : "")});

  // With nothing allocated or freed in between, the witness also says what is garbage.
  const bool is_same_state =
      from.info.end_block == snapshot_.info.end_block &&
      std::equal(from.blocks.begin(), from.blocks.end(), snapshot_.blocks.begin(),
                 snapshot_.blocks.end(), [&](const Block& theirs, const Block& ours) {
                   return theirs.id == ours.id &&
                          (!IsOfFolds(snapshot_, ours) || !chosen_->blocks.contains(ours.id) ||
                           TrustIn(*chosen_, ours) != Trust::kNone);
                 });
  if (!is_same_state) return;
  grafted_.info.python_gap = from.info.python_gap;
  grafted_.info.native_gap = from.info.native_gap;
  if (!grafted_.cards.empty()) return;
  grafted_.cards = from.cards;
  for (format::Card& card : grafted_.cards) card.context_stack = 0;
}

void Stage::Qualify(Leak& leak, size_t inferred, bool is_gathering) {
  if (leak.verdict == Verdict::kLibrary || leak.verdict == Verdict::kUnknown) return;
  const std::string moment = MomentOf(chosen_->scene.snapshot);
  if (std::any_of(leak.blocks.begin(), leak.blocks.end(), [&](const Survivor& survivor) {
        return chosen_->blocks.contains(survivor.block->id) &&
               TrustIn(*chosen_, *survivor.block) != Trust::kFull;
      })) {
    leak.confidence = Confidence::kWeak;
    leak.remarks.push_back("This is as read " + moment +
                           ". Something may still have held it as the fold ended.");
  }
  if (inferred != 0) {
    leak.confidence =
        std::max(leak.confidence, is_gathering ? Confidence::kLikely : Confidence::kWeak);
    leak.remarks.push_back(absl::StrCat("The holders were read ", moment, ". Of these ",
                                        leak.blocks.size(), " blocks, ", inferred,
                                        " were placed here by the calls that made them."));
  } else if (chosen_->scene.snapshot.info.end_block != snapshot_.info.end_block) {
    leak.confidence = std::max(leak.confidence, Confidence::kLikely);
  }
}

std::vector<Leak> Stage::FindLeaks(const Blocks& blocks, size_t explained) {
  if (chosen_ == nullptr) return analysis::FindLeaks(*scene_, blocks, explained);
  Witness& witness = *chosen_;
  struct Family {
    Blocks known;
    Blocks missing;
  };
  std::map<Kin, Family> families;
  std::map<uint64_t, const Block*> asked;  // The witness's records.
  for (const Block* block : blocks) {
    Family& family = families[{block->device, paths_[block->stack]}];
    if (const auto known = witness.blocks.find(block->id); known == witness.blocks.end()) {
      family.missing.push_back(block);
    } else if (TrustIn(witness, *block) != Trust::kNone) {
      family.known.push_back(block);
      asked.insert(*known);
    }
  }
  Matches matches;
  for (const auto& [id, block] : asked) matches[id] = nullptr;
  std::erase_if(families, [&](const auto& family) {
    return family.second.missing.empty() || !witness.kin.contains(family.first);
  });
  for (const auto& [key, family] : families) {
    for (const Block* block : witness.kin[key]) asked[block->id] = block;
  }
  Blocks theirs;
  for (const auto& [id, block] : asked) theirs.push_back(block);
  std::vector<Leak> leaks = analysis::FindLeaks(witness.scene, theirs, explained);

  Ids live;
  for (const Block& block : snapshot_.blocks) live.insert(block.id);
  const int latest = static_cast<int>(witness.scene.snapshot.folds.size()) - 1;
  std::map<uint64_t, Fellow> fellows;
  std::vector<bool> is_gathering(leaks.size());
  for (size_t i = 0; i < leaks.size(); ++i) {
    for (const Survivor& survivor : leaks[i].blocks) {
      const uint64_t id = survivor.block->id;
      fellows[id] = {i, survivor, live.contains(id), survivor.fold == latest};
      if (survivor.fold != leaks[i].blocks.front().fold) is_gathering[i] = true;
    }
    leaks[i].blocks.clear();
  }
  for (auto& [id, fellow] : matches) fellow = &fellows[id];
  for (const auto& [key, family] : families) {
    std::vector<const Fellow*> kin;
    for (const Block* block : witness.kin[key]) kin.push_back(&fellows[block->id]);
    // Those that live on have a holder which the freed ones evidently did not.
    if (IsLater(witness)) std::erase_if(kin, [](const Fellow* fellow) { return fellow->is_live; });
    MatchKin(family.missing, kin, family.known, matches);
  }

  Blocks rest;
  std::vector<size_t> inferred(leaks.size());
  for (const Block* block : blocks) {
    const auto match = matches.find(block->id);
    if (match == matches.end()) {
      rest.push_back(block);
      continue;
    }
    const Fellow& fellow = *match->second;
    leaks[fellow.leak].blocks.push_back({block, fellow.survivor.node, FoldOf(snapshot_, *block)});
    inferred[fellow.leak] += fellow.survivor.block->id != block->id ? 1 : 0;
  }
  for (size_t i = 0; i < leaks.size(); ++i) Qualify(leaks[i], inferred[i], is_gathering[i]);
  std::erase_if(leaks, [](const Leak& leak) { return leak.blocks.empty(); });

  // The rest is a library's, or unknown.
  for (Leak& leak : analysis::FindLeaks(*scene_, rest, 0)) {
    const auto same = std::find_if(leaks.begin(), leaks.end(), [&](const Leak& other) {
      return other.key == leak.key && other.verdict == leak.verdict &&
             other.blocks.front().block->device == leak.blocks.front().block->device;
    });
    if (same == leaks.end()) {
      leaks.push_back(std::move(leak));
    } else {
      same->blocks.insert(same->blocks.end(), leak.blocks.begin(), leak.blocks.end());
    }
  }
  return leaks;
}

}  // namespace vramtrace::analysis
