#include "tracker/analysis/growth/by_fold.h"

#include <algorithm>
#include <map>

#include "tracker/common/forecast/forecast.h"

namespace vramtrace::analysis {
namespace {

using forecast::FirstPeriod;
using forecast::Growth;
using format::Block;
using Levels = std::vector<uint64_t>;

// Finds the suspect that a block of an earlier snapshot would be in, had it survived.
class Successors {
 public:
  Successors(std::span<const Suspect> suspects, const EarlierState& state,
             const absl::flat_hash_set<uint64_t>& old_blocks, bool has_graph)
      : state_(state), has_graph_(has_graph), gained_(suspects.size()) {
    for (size_t i = 0; i < suspects.size(); ++i) {
      const format::Device device = suspects[i].device();
      by_key_[{device, suspects[i].key}] = i;
      by_key_.try_emplace({device, suspects[i].root_key()}, i);
      for (const Survivor& survivor : suspects[i].blocks) {
        if (old_blocks.contains(survivor.block->id)) continue;
        gained_[i] += static_cast<int64_t>(survivor.block->size);
        std::vector<size_t>& users = by_stack_[{device, survivor.block->stack}];
        if (users.empty() || users.back() != i) users.push_back(i);
      }
    }
  }

  std::optional<size_t> Of(const Suspect& old, const Block& block) {
    auto holder = by_key_.find({block.device, old.key});
    if (holder == by_key_.end()) holder = by_key_.find({block.device, old.root_key()});
    const std::vector<size_t>& users = by_stack_[{block.device, block.stack}];
    if (holder != by_key_.end() && (has_graph_ || users.empty())) return holder->second;
    if (users.empty()) return std::nullopt;
    return *std::ranges::max_element(users, {}, [&](size_t i) {
      const int64_t net = gained_[i] - static_cast<int64_t>(state_.released[i]);
      // With no graph to say whose it was, it was that of a holder which keeps no old block.
      return std::pair(!has_graph_ && state_.kept[i] == 0 && net > 0, net);
    });
  }

 private:
  const EarlierState& state_;
  const bool has_graph_;
  std::vector<int64_t> gained_;
  std::map<std::pair<format::Device, std::string>, size_t> by_key_;
  std::map<std::pair<format::Device, uint32_t>, std::vector<size_t>> by_stack_;
};

Levels LevelsOf(const Suspect& suspect, size_t index, std::span<const format::Fold* const> folds,
                std::span<const EarlierState> earlier) {
  Levels levels(folds.size());
  for (const Survivor& survivor : suspect.blocks) {
    const auto first = std::ranges::upper_bound(folds.first(folds.size() - 1), survivor.block->id,
                                                {}, &format::Fold::end_block);
    levels[first - folds.begin()] += survivor.block->size;
  }
  uint64_t by_age = 0;
  uint64_t released = 0;  // Between two snapshots, it is taken to be as at the earlier one.
  for (size_t i = 0; i + 1 < folds.size(); ++i) {
    by_age += levels[i];
    levels[i] = by_age + released;
    if (earlier.empty() || earlier.front().fold != folds[i]->id) continue;
    released = earlier.front().released[index];
    levels[i] = earlier.front().kept[index] + released;
    earlier = earlier.subspan(1);
  }
  levels.back() += by_age;
  return levels;
}

// A holder that replaces what it has, as a variable does, piles up only if each replacement is
// larger, as with `all = torch.cat([all, new])`. One that drops an old item for each new one is
// bounded, whatever its level has done so far.
Growth GrowthOfHolder(const Levels& levels, bool is_library, uint64_t released,
                      bool has_dropped_oldest) {
  const int64_t mean = MeasureGrowth(levels, FirstPeriod::kIsAGain).mean;
  const bool replaces = released != 0 && static_cast<int64_t>(released) >= mean / 2;
  Growth growth = MeasureGrowth(
      levels, replaces || is_library ? FirstPeriod::kHasOneTimeCosts : FirstPeriod::kIsAGain);
  if (replaces &&
      (has_dropped_oldest || growth.largest_fall != 0 || levels.back() <= levels.end()[-2]))
    growth.piles_up = false;
  return growth;
}

}  // namespace

EarlierState LookBack(HeapModel& earlier, const Blocks& blocks, std::span<const Suspect> suspects) {
  EarlierState state{earlier.snapshot.info.fold, Levels(suspects.size()), Levels(suspects.size()),
                     std::vector<bool>(suspects.size())};
  absl::flat_hash_set<uint64_t> old_blocks;
  for (const Block* block : blocks) old_blocks.insert(block->id);

  absl::flat_hash_set<uint64_t> survivors;
  std::vector<int> oldest_kept(suspects.size(), INT_MAX);  // The fold.
  for (size_t i = 0; i < suspects.size(); ++i) {
    for (const Survivor& survivor : suspects[i].blocks) {
      if (!old_blocks.contains(survivor.block->id)) continue;
      survivors.insert(survivor.block->id);
      state.kept[i] += survivor.block->size;
      oldest_kept[i] = std::min(oldest_kept[i], survivor.fold);
    }
  }

  Blocks gone = blocks;
  std::erase_if(gone, [&](const Block* block) { return survivors.contains(block->id); });
  if (gone.empty()) return state;
  Successors successors(suspects, state, old_blocks, !earlier.snapshot.nodes.empty());
  for (const Suspect& old : FindSuspects(earlier, gone, 0)) {
    for (const Survivor& survivor : old.blocks) {
      const std::optional<size_t> i = successors.Of(old, *survivor.block);
      if (!i) continue;
      state.released[*i] += survivor.block->size;
      if (state.kept[*i] != 0 && survivor.fold < oldest_kept[*i])
        state.has_dropped_oldest[*i] = true;
    }
  }
  return state;
}

std::vector<Growth> GrowthByFold(HeapModel& last, std::span<const Suspect> suspects,
                                 std::span<const EarlierState> earlier, bool has_died) {
  std::vector<const format::Fold*> folds = forecast::InOrderOfEnd(last.snapshot.folds);
  folds.erase(folds.begin(), std::ranges::find(folds, earlier.front().fold, &format::Fold::id));
  std::vector<Growth> growths(suspects.size());
  if (folds.size() < 2) return growths;

  // One line may feed a new holder in each fold, such as an attribute with a new name. Each of
  // those gains only once, so they are also measured together.
  struct Pool {
    Levels levels;
    std::vector<size_t> members;
  };
  std::map<std::pair<format::Device, std::string>, Pool> by_site;
  for (size_t i = 0; i < suspects.size(); ++i) {
    const Suspect& suspect = suspects[i];
    if (suspect.is_bounded) continue;
    Levels levels = LevelsOf(suspect, i, folds, earlier);
    if (has_died && levels.size() > 2) levels.pop_back();
    const uint64_t released = earlier.back().released[i];
    growths[i] = GrowthOfHolder(levels, suspect.library != nullptr, released,
                                earlier.back().has_dropped_oldest[i]);
    if (growths[i].piles_up || growths[i].largest_fall != 0 || released != 0) continue;
    Pool& pool = by_site[{suspect.device(), last.stacks.SiteKey(suspect.Largest().block->stack)}];
    pool.levels.resize(levels.size());
    std::ranges::transform(pool.levels, levels, pool.levels.begin(), std::plus());
    pool.members.push_back(i);
  }
  for (const auto& [site, pool] : by_site) {
    Growth together = MeasureGrowth(pool.levels, FirstPeriod::kIsAGain);
    if (pool.members.size() < 2 || !together.piles_up || !together.is_sustained) continue;
    for (const size_t i : pool.members) {
      together.mean = growths[i].mean;
      growths[i] = together;
    }
  }
  return growths;
}

}  // namespace vramtrace::analysis
