#include "tracker/analysis/growth/by_step.h"

#include <algorithm>
#include <map>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "tracker/analysis/advice/fixes.h"
#include "tracker/analysis/leaks/owners.h"

namespace vramtrace::analysis {
namespace {

using format::Block;

// With each step as a fold, the holder is where the steps' leftovers part ways.
std::vector<Suspect> GroupBySteps(HeapModel& heap, const Blocks& blocks, const StepHistory& history,
                                  size_t explained) {
  if (blocks.empty()) return {};
  heap.periods = history.boundaries();
  // Blocks that are all made anew in each step part ways by item instead.
  absl::flat_hash_map<uint64_t, int> items;
  for (const Block* block : blocks) {
    if (history.IsRenewed(*block, heap.stacks))
      items.emplace(block->id, heap.periods.size() + items.size() + 1);
  }
  heap.items = &items;
  std::vector<Suspect> suspects = FindSuspects(heap, blocks, explained);
  heap.periods = {};
  heap.items = nullptr;
  return suspects;
}

// A parameter gets its gradient and its optimizer state when it is first used, which may be late.
bool IsTrainingState(Owners& owners, const Suspect& suspect) {
  const auto has_leaked_graph = [](const Path& path) {
    return path.cut && path.steps[*path.cut].IsItem() &&
           path.steps[*path.cut].target.type == "Tensor";
  };
  return suspect.verdict == Verdict::kRetained &&
         std::ranges::none_of(suspect.holders, has_leaked_graph) &&
         std::ranges::all_of(suspect.blocks, [&](const Survivor& survivor) {
           const format::Role role = owners.Of(survivor).role;
           return role == format::Role::kOptimizerState || role == format::Role::kGradient;
         });
}

// Keeps the suspects that pile up, and takes their blocks out of `blocks`.
void KeepPiles(HeapModel& heap, const StepHistory& history, std::vector<Suspect>& suspects,
               Blocks& blocks) {
  Owners owners(heap, suspects);
  absl::flat_hash_set<uint64_t> taken;
  for (Suspect& suspect : suspects) {
    const bool is_oom = heap.snapshot.info.occasion == format::Occasion::kOom;
    if (IsTrainingState(owners, suspect) || (suspect.is_bounded && !is_oom)) continue;
    suspect.step_growth = history.GrowthOf(suspect.blocks, heap.stacks);
    if (!suspect.step_growth) continue;
    suspect.traits |= advice::kGrowing | advice::kEachStep;
    for (Survivor& survivor : suspect.blocks) {
      survivor.fold = FoldOf(heap.snapshot, *survivor.block);
      taken.insert(survivor.block->id);
    }
  }
  std::erase_if(suspects, [](const Suspect& suspect) { return !suspect.step_growth; });
  std::erase_if(blocks, [&](const Block* block) { return taken.contains(block->id); });
}

}  // namespace

Blocks PilingBlocks(const Blocks& blocks, const NamedStacks& stacks, const StepHistory& history) {
  std::map<CallChain, std::vector<Survivor>> by_chain;
  for (const Block* block : blocks) by_chain[ChainOf(*block, stacks)].push_back({block});
  Blocks piling;
  for (const auto& [chain, survivors] : by_chain) {
    if (!history.GrowthOf(survivors, stacks)) continue;
    for (const Survivor& survivor : survivors) piling.push_back(survivor.block);
  }
  return piling;
}

std::vector<Suspect> FindSuspectsOfSteps(HeapModel& heap, Blocks& blocks,
                                         const StepHistory& history, size_t explained) {
  if (history.boundaries().empty()) return {};
  std::vector<Suspect> suspects =
      GroupBySteps(heap, PilingBlocks(blocks, heap.stacks, history), history, explained);
  KeepPiles(heap, history, suspects, blocks);
  return suspects;
}

std::vector<Suspect> FindSuspectsOfLaterSteps(HeapModel& heap, Blocks& piling,
                                              const NamedStacks& later, const StepHistory& history,
                                              size_t explained, std::deque<Block>& copies) {
  absl::flat_hash_map<uint64_t, const Block*> in_heap;
  for (const Block& block : heap.snapshot.blocks) in_heap[block.id] = &block;
  absl::flat_hash_map<uint64_t, const Block*> later_blocks;
  Blocks known;
  Blocks newer;
  for (const Block* block : piling) {
    later_blocks[block->id] = block;
    const auto found = in_heap.find(block->id);
    found != in_heap.end() ? known.push_back(found->second) : newer.push_back(block);
  }
  std::vector<Suspect> suspects = GroupBySteps(heap, known, history, explained);

  // The newest may have been in the hands of the step that was running, so the oldest stands for
  // its chain.
  std::map<CallChain, std::pair<Suspect*, Survivor>> examples;
  for (Suspect& suspect : suspects) {
    for (const Survivor& survivor : suspect.blocks) {
      auto& [holder, example] = examples[ChainOf(*survivor.block, heap.stacks)];
      if (holder == nullptr || survivor.block->id < example.block->id) {
        holder = &suspect;
        example = survivor;
      }
    }
  }
  // Such blocks are still live, and so have since gone to the same holder. A second holder that
  // piles up too has gained side by side with the first, and not only after it.
  std::map<const Suspect*, std::pair<uint64_t, uint64_t>> ages;
  for (const Suspect& suspect : suspects) {
    const auto [oldest, newest] =
        std::ranges::minmax(suspect.blocks, {}, [](const Survivor& one) { return one.block->id; });
    ages[&suspect] = {oldest.block->id, newest.block->id};
  }
  std::map<Suspect*, size_t> inferred;
  for (Suspect& suspect : suspects) {
    const bool piles_up = history.GrowthOf(suspect.blocks, heap.stacks).has_value();
    std::erase_if(suspect.blocks, [&](const Survivor& survivor) {
      const Suspect* holder = examples[ChainOf(*survivor.block, heap.stacks)].first;
      if (holder == &suspect || (piles_up && ages[&suspect].first < ages[holder].second))
        return false;
      newer.push_back(later_blocks.at(survivor.block->id));
      return true;
    });
  }
  for (const Block* block : newer) {
    const auto found = examples.find(ChainOf(*block, later));
    if (found == examples.end()) continue;
    auto& [holder, example] = found->second;
    copies.emplace_back(*block).stack = example.block->stack;
    holder->blocks.push_back({&copies.back(), example.node});
    ++inferred[holder];
  }
  for (const auto& [suspect, count] : inferred) {
    suspect->confidence = std::max(suspect->confidence, Confidence::kLikely);
    // The graph is of the middle of a step, whose own temporaries may have held the pile too.
    suspect->after_cut.clear();
    suspect->release.clear();
    suspect->remarks.push_back(absl::StrCat(
        "The bytes are as at the program's last allocation. The holders were read earlier, and ",
        count, " newer blocks are placed here because the same calls made them."));
    for (Path& path : suspect->holders) {
      for (PathStep& step : path.steps) step.items.reset();
    }
  }
  std::erase_if(suspects, [](const Suspect& suspect) { return suspect.blocks.empty(); });
  KeepPiles(heap, history, suspects, piling);
  // The graph has spoken for these chains, whether or not a holder of theirs piles up.
  std::erase_if(piling,
                [&](const Block* block) { return examples.contains(ChainOf(*block, later)); });
  return suspects;
}

}  // namespace vramtrace::analysis
