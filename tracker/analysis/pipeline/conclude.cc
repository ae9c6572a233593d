#include "tracker/analysis/pipeline/conclude.h"

#include <algorithm>
#include <deque>
#include <map>
#include <set>

#include "tracker/analysis/advice/fixes.h"
#include "tracker/analysis/advice/periods.h"
#include "tracker/analysis/growth/by_fold.h"
#include "tracker/analysis/growth/by_step.h"
#include "tracker/analysis/growth/by_time.h"
#include "tracker/analysis/leaks/borrowed_graph.h"
#include "tracker/analysis/leaks/collections.h"
#include "tracker/analysis/leaks/describe.h"
#include "tracker/analysis/leaks/devices.h"
#include "tracker/analysis/leaks/found_folds.h"
#include "tracker/analysis/leaks/release.h"
#include "tracker/analysis/leaks/released_models.h"
#include "tracker/analysis/result/finding_id.h"
#include "tracker/analysis/summary/answer.h"

namespace vramtrace::analysis {
namespace {

using forecast::Growth;
using format::Block;
using format::Snapshot;

// Only the largest suspects get second holders and the bytes that a cut frees, since each costs a
// few passes over the graph.
constexpr size_t kExplainedInDepth = 20;

Blocks BlocksSince(const Snapshot& snapshot, uint64_t first_id) {
  Blocks blocks;
  for (const Block& block : snapshot.blocks) {
    if (!block.is_segment && block.id >= first_id) blocks.push_back(&block);
  }
  return blocks;
}

uint64_t FirstBlockOfFolds(const Snapshot& snapshot) {
  return snapshot.folds.empty() ? 0 : snapshot.folds.front().first_block;
}

uint64_t EndOfFold(const Snapshot& snapshot) {
  const format::Fold* found = FoundFoldOf(snapshot);
  return found != nullptr ? found->end_block : UINT64_MAX;
}

Leftovers LeftoversOf(HeapModel& heap, const Leftovers& later = {}) {
  if (FoundFoldOf(heap.snapshot) != nullptr) return LeftoversOfFoundFolds(heap, later);
  return {BlocksSince(heap.snapshot, FirstBlockOfFolds(heap.snapshot))};
}

int64_t BytesOn(format::Device device, const Blocks& blocks) {
  int64_t bytes = 0;
  for (const Block* block : blocks) bytes += block->device == device ? block->size : 0;
  return bytes;
}

// With one fold to go by, all that survives it is growth, but for a library's one-time costs.
std::vector<Growth> GrowthOfOneFold(std::span<const Suspect> suspects) {
  std::vector<Growth> growths;
  for (const Suspect& suspect : suspects) {
    const uint64_t levels[] = {0, suspect.library != nullptr ? 0 : BytesOf(suspect.blocks)};
    growths.push_back(MeasureGrowth(levels, forecast::FirstPeriod::kHasOneTimeCosts));
  }
  return growths;
}

std::vector<ModelResult> SumModels(Owners& owners, std::span<const Suspect> suspects) {
  std::map<std::tuple<format::Device, std::string, int>, BytesByRole> table;
  for (const Suspect& suspect : suspects) {
    if (suspect.library != nullptr) continue;
    for (const Survivor& survivor : suspect.blocks) {
      const BlockOwner owner = owners.Of(survivor);
      if (owner.model.empty()) continue;
      table[{suspect.device(), owner.model, survivor.fold}][static_cast<size_t>(owner.role)] +=
          survivor.block->size;
    }
  }
  std::vector<ModelResult> models;
  models.reserve(table.size());
  for (const auto& [key, bytes] : table)
    models.push_back({std::get<1>(key), std::get<0>(key), std::get<2>(key), bytes});
  return models;
}

// `growths` is in step with `suspects`, or is empty if they are not known.
ProcessResult Conclude(BorrowedGraph& source, std::span<const format::Fold> folds,
                       const std::vector<Suspect>& suspects, std::span<const Growth> growths) {
  HeapModel& heap = source.heap();
  const Snapshot& snapshot = heap.snapshot;
  ProcessResult result{.process = snapshot.process, .devices = SumDevices(heap, folds)};
  std::ranges::copy_if(folds, std::back_inserter(result.folds), &format::Fold::has_ended);
  NameBoundaries(heap, result.folds);
  result.steps = snapshot.info.steps;

  for (const format::Note& note : snapshot.notes)
    result.notes.emplace_back(note::Message{note.text});
  if (source.note()) result.notes.emplace_back(*source.note());
  for (const format::AllocatorTotals& totals : snapshot.totals) {
    const DeviceResult* device = result.Find(totals.device);
    if (device != nullptr && device->allocated != totals.allocated)
      result.notes.emplace_back(note::Drift{totals.device, device->allocated, totals.allocated});
  }

  std::map<std::pair<Verdict, std::string>, std::set<format::Device>> cards;
  for (const Suspect& suspect : suspects) {
    if (suspect.device() >= 0) cards[{suspect.verdict, suspect.key}].insert(suspect.device());
  }
  Owners owners(heap, suspects);
  for (size_t i = 0; i < suspects.size(); ++i) {
    const Suspect& suspect = suspects[i];
    const bool piles_up = !growths.empty() && growths[i].piles_up;
    Finding& finding = result.findings.emplace_back(Describe(heap, owners, suspect, piles_up));
    const std::set<format::Device>& all = cards[{suspect.verdict, suspect.key}];
    finding.id = FindingId(suspect.verdict, finding.device,
                           std::distance(all.begin(), all.find(finding.device)), suspect.key);
    if (!growths.empty()) finding.bytes_per_fold = piles_up ? growths[i].mean : 0;
    if (piles_up) finding.is_steady = growths[i].is_in_every_period;
    if (finding.bytes_per_step) {
      std::optional<int64_t>& sum = result.Find(finding.device)->growth_per_step;
      sum = sum.value_or(0) + *finding.bytes_per_step;
    }
  }
  std::ranges::stable_sort(result.findings, std::greater(), &Finding::bytes);
  result.fold_word = advice::FoldWordOf(
      snapshot.process, folds,
      result.findings.empty() ? std::vector<SourceFrame>() : result.findings.front().stack);
  for (Finding& finding : result.findings) {
    if (finding.bytes_per_step) continue;
    finding.period = result.fold_word;
    advice::Advise(finding);
  }
  result.models = SumModels(owners, suspects);
  return result;
}

// A device grows by the sum of its findings, so the headline says what the gate counts. Those that
// have stopped gaining have still piled up, but bring no failure nearer.
void SumGrowth(std::span<const Suspect> suspects, std::span<const Growth> growths,
               ProcessResult& result) {
  for (DeviceResult& device : result.devices) {
    int64_t recent = 0;
    int64_t steady = 0;
    device.growth = 0;
    for (size_t i = 0; i < suspects.size(); ++i) {
      if (suspects[i].device() != device.device || !growths[i].piles_up) continue;
      *device.growth += growths[i].mean;
      if (growths[i].is_recent) recent += growths[i].mean;
      if (growths[i].is_in_every_period) steady += growths[i].mean;
    }
    device.is_steady = 2 * steady >= *device.growth;
    device.forecast = forecast::Predict(result.folds, device.device, recent);
  }
}

void MeasureDevicesByLevels(ProcessResult& result) {
  for (DeviceResult& device : result.devices) {
    const Growth growth = MeasureGrowth(forecast::LevelsOf(result.folds, device.device),
                                        forecast::FirstPeriod::kHasOneTimeCosts);
    device.growth = growth.piles_up ? growth.mean : 0;
    device.is_steady = !growth.piles_up || growth.is_in_every_period;
    device.forecast = forecast::Predict(result.folds, device.device);
  }
}

// Adds a finding for each held model among the `blocks` that `is_kept` accepts.
template <class IsKept>
void AddHeld(HeapModel& heap, const ReleasedModels& released, const Blocks& blocks,
             const IsKept& is_kept, ProcessResult& result) {
  const std::vector<Suspect> suspects = FindSuspects(heap, blocks, kExplainedInDepth);
  Owners owners(heap, suspects);
  for (const Suspect& suspect : suspects) {
    const LetGo* let_go = released.Of(suspect);
    if (let_go == nullptr || !is_kept(suspect) || result.Find(suspect.device()) == nullptr)
      continue;
    Finding finding = Describe(heap, owners, suspect, false);
    // A block is in one finding at most.
    const absl::flat_hash_set<uint64_t> own(finding.block_ids.begin(), finding.block_ids.end());
    std::erase_if(result.findings, [&](const Finding& other) {
      return other.is_in_use && own.contains(other.block_ids.front());
    });
    if (result.HasFolds()) finding.bytes_per_fold = 0;
    finding.period = result.fold_word;
    MarkHeld(*let_go, finding);
    result.findings.push_back(std::move(finding));
  }
  std::ranges::stable_sort(result.findings, std::greater(), &Finding::bytes);
}

// The loop's own variables are no holders of a found fold's leftovers. But they are of a model that
// was deleted, and is still there as the next is built.
void AddModelsInLoopVariables(const Snapshot& snapshot, const Blocks& leftovers,
                              ProcessResult& result) {
  const format::Fold* fold = FoundFoldOf(snapshot);
  if (fold == nullptr || fold->end_reason != format::EndReason::kNextModel) return;
  HeapModel heap(snapshot);
  const ReleasedModels released(heap, fold->end_block);
  if (released.empty()) return;
  const absl::flat_hash_set<const Block*> reported(leftovers.begin(), leftovers.end());
  Blocks blocks = BlocksSince(snapshot, fold->first_block);
  std::erase_if(blocks, [&](const Block* block) {
    return block->id >= fold->end_block || reported.contains(block);
  });
  AddHeld(
      heap, released, blocks, [](const Suspect& /*suspect*/) { return true; }, result);
}

// The blocks of `after` beyond what `before`, of another run, had from the same site. `parts` keeps
// the remainders of blocks that stand for many.
Blocks BlocksBeyond(const Snapshot& before, HeapModel& after, std::deque<Block>& parts) {
  NamedStacks stacks(before);
  std::map<std::pair<format::Device, std::string>, uint64_t> held;
  for (const Block* block : BlocksSince(before, 0))
    held[{block->device, stacks.SiteKey(block->stack)}] += block->size;
  Blocks beyond;
  for (const Block* block : BlocksSince(after.snapshot, 0)) {
    uint64_t& bytes = held[{block->device, after.stacks.SiteKey(block->stack)}];
    if (bytes >= block->size) {
      bytes -= block->size;
    } else if (CrowdOf(after.snapshot, *block) != nullptr) {
      parts.emplace_back(*block).size -= std::exchange(bytes, 0);
      beyond.push_back(&parts.back());
    } else {
      beyond.push_back(block);
    }
  }
  return beyond;
}

// The blocks of `before` that are known to have been freed by `after`. The members of a crowd are
// not listed, so that is not known of any old block from a crowd's stack.
Blocks FreedBetween(const Snapshot& before, const Snapshot& after) {
  absl::flat_hash_set<uint64_t> live;
  for (const Block& block : after.blocks) live.insert(block.id);
  absl::flat_hash_set<uint32_t> crowded;
  for (const Snapshot* snapshot : {&before, &after}) {
    for (const Block& block : snapshot->blocks) {
      if (CrowdOf(*snapshot, block) != nullptr) crowded.insert(block.stack);
    }
  }
  Blocks freed = BlocksSince(before, 0);
  std::erase_if(freed, [&](const Block* block) {
    return live.contains(block->id) ||
           (block->id < FirstBlockOfFolds(before) && crowded.contains(block->stack));
  });
  return freed;
}

}  // namespace

ProcessResult AnalyzeFolds(const Snapshot& last, std::span<const Snapshot> earlier,
                           const NearbyGraphs& nearby, const format::History* log) {
  BorrowedGraph source(last, nearby);
  HeapModel& heap = source.heap();
  const ReleasedModels released(heap, EndOfFold(last));
  const Leftovers leftovers = LeftoversOf(heap);
  Blocks rest = leftovers.blocks;
  const bool is_whole_run = last.info.fold != 0 && !last.folds.empty() &&
                            last.folds.front().kind() == format::FoldKind::kWholeRun;
  const StepHistory steps = is_whole_run && log != nullptr ? StepHistory(last.info.steps, *log)
                                                           : StepHistory(last.info.steps);
  std::vector<Suspect> suspects = FindSuspectsOfSteps(heap, rest, steps, kExplainedInDepth);
  std::ranges::move(source.FindSuspects(rest, kExplainedInDepth), std::back_inserter(suspects));
  if (FoundFoldOf(last) != nullptr) RemarkOnLoopVariables(heap, suspects);

  std::vector<EarlierState> states;
  std::map<uint32_t, BytesByDevice> levels = {{last.info.fold, leftovers.level}};
  Leftovers previous;
  for (const Snapshot& snapshot : earlier) {
    HeapModel then(snapshot);
    previous = LeftoversOf(then, leftovers);
    levels[snapshot.info.fold] = previous.level;
    states.push_back(LookBack(then, previous.blocks, suspects));
  }
  const auto folds = std::ranges::count_if(last.folds, &format::Fold::has_ended);
  const bool is_only_fold =
      last.info.fold != 0 && folds == 1 && last.folds.front().kind() != format::FoldKind::kWholeRun;
  std::vector<Growth> growths;
  if (!earlier.empty()) {
    const bool has_died = log != nullptr && log->exit() && log->exit()->is_by_exception &&
                          last.folds.back().end_block >= log->state().end_block();
    growths = GrowthByFold(heap, suspects, states, has_died);
  } else if (is_only_fold) {
    growths = GrowthOfOneFold(suspects);
  }

  ProcessResult result = Conclude(source, WithJudgedLevels(last.folds, levels), suspects, growths);
  if (!earlier.empty() || is_only_fold) {
    SumGrowth(suspects, growths, result);
  } else if (folds > 1) {
    MeasureDevicesByLevels(result);
  }
  for (DeviceResult& device : result.devices) {
    device.has_shrunk =
        BytesOn(device.device, leftovers.blocks) < BytesOn(device.device, previous.blocks);
  }
  // A model that was let go of is held only if it was kept during later work.
  std::map<uint64_t, const LetGo*> held;  // By the suspect's first block.
  for (size_t i = 0; i < suspects.size(); ++i) {
    const bool was_kept = states.empty() ? released.HasSuccessor(suspects[i])
                                         : states.back().kept[i] + states.back().released[i] > 0;
    if (was_kept) held[suspects[i].blocks.front().block->id] = released.Of(suspects[i]);
  }
  for (Finding& finding : result.findings) {
    if (finding.is_fault() || (!is_whole_run && !finding.bytes_per_fold)) continue;
    const LetGo* let_go = held[finding.block_ids.front()];
    let_go != nullptr ? MarkHeld(*let_go, finding) : MarkInUse(finding);
  }
  if (!earlier.empty()) AddModelsInLoopVariables(earlier.back(), previous.blocks, result);
  return result;
}

ProcessResult AnalyzeLooks(const Snapshot* first, const Snapshot& last) {
  const NearbyGraphs none;
  BorrowedGraph source(last, none);
  std::vector<Suspect> suspects = FindSuspectsOfLook(source.heap(), kExplainedInDepth);
  const std::vector<WatchedGrowth> growths =
      first != nullptr ? GrowthBetweenLooks(*first, last, suspects) : std::vector<WatchedGrowth>();
  ProcessResult result = Conclude(source, {}, suspects, {});
  result.is_complete = false;
  result.steps = {};
  result.look = {first != nullptr ? std::max<uint64_t>(last.info.time - first->info.time, 1) : 0};
  absl::flat_hash_map<uint64_t, size_t> by_first_block;
  for (size_t i = 0; i < suspects.size(); ++i)
    by_first_block[suspects[i].blocks.front().block->id] = i;
  for (Finding& finding : result.findings) {
    const size_t i = by_first_block[finding.block_ids.front()];
    if (first != nullptr) finding.bytes_gained = growths[i].gained;
    if (first != nullptr && growths[i].piles_up) {
      finding.bytes_per_hour = PerHour(growths[i].gained, result.look->watched);
      finding.confidence = std::max(finding.confidence, Confidence::kLikely);
    } else if (finding.verdict == Verdict::kUnknown ||
               (finding.verdict == Verdict::kRetained &&
                (!suspects[i].is_collection || suspects[i].is_bounded))) {
      finding.fix.clear();  // It is most likely the model at work.
    }
    // `release` goes by one look, in which a variable's value may be in use at this moment.
    const bool ends_a_chain =
        (finding.traits & advice::kChain) != 0 && finding.release.ends_with(".detach()");
    if (finding.verdict == Verdict::kRetained && !suspects[i].is_collection && !ends_a_chain)
      finding.release.clear();
    if (finding.release.empty() && !finding.fix.empty() && !finding.holders.empty())
      finding.remarks.push_back(WhyNoRelease(finding.holders.front()));
  }
  ForecastByTime(result);
  return result;
}

void AddHeldModels(const Snapshot& snapshot, ProcessResult& result) {
  HeapModel heap(snapshot);
  const ReleasedModels released(heap, UINT64_MAX);
  if (released.empty()) return;
  AddHeld(
      heap, released, BlocksSince(snapshot, 0),
      [&](const Suspect& suspect) { return released.HasSuccessor(suspect); }, result);
}

ProcessResult AnalyzeRanges(const Snapshot& snapshot, std::span<const BlockRange> ranges,
                            const NearbyGraphs& nearby) {
  Blocks blocks = BlocksSince(snapshot, 0);
  std::erase_if(blocks, [&](const Block* block) {
    return std::ranges::none_of(ranges, [&](const BlockRange& range) {
      return block->id >= range.first && block->id < range.end;
    });
  });
  BorrowedGraph source(snapshot, nearby);
  const std::vector<Suspect> suspects = source.FindSuspects(blocks, kExplainedInDepth);
  const bool is_everything = !ranges.empty() && ranges.front().first == 0;
  ProcessResult result =
      Conclude(source, snapshot.folds, suspects,
               is_everything ? std::vector<Growth>() : GrowthOfOneFold(suspects));
  result.is_diff = !is_everything;
  if (is_everything) {
    const ReleasedModels released(source.heap(), UINT64_MAX);
    for (const Suspect& suspect : suspects) {
      const LetGo* let_go = released.Of(suspect);
      if (let_go == nullptr) continue;
      MarkHeld(*let_go, *std::ranges::find(result.findings, suspect.blocks.front().block->id,
                                           [](auto& one) { return one.block_ids.front(); }));
    }
  }
  std::erase_if(result.folds, [&](const format::Fold& fold) {
    return is_everything || fold.id != snapshot.info.fold;
  });
  return result;
}

ProcessResult AnalyzeDifference(const Snapshot& before, const Snapshot& after,
                                const NearbyGraphs& nearby) {
  BorrowedGraph source(after, nearby);
  const bool is_same = before.process.IsSame(after.process);
  std::deque<Block> parts;
  const std::vector<Suspect> suspects =
      source.FindSuspects(is_same ? BlocksSince(after, before.info.end_block)
                                  : BlocksBeyond(before, source.heap(), parts),
                          kExplainedInDepth);

  // The user chose the two ends, so any change between them counts.
  const int64_t folds = !is_same
                            ? 0
                            : std::ranges::count_if(after.folds, &format::Fold::has_ended) -
                                  std::ranges::count_if(before.folds, &format::Fold::has_ended);
  std::vector<Growth> growths;
  if (folds > 0) {
    HeapModel then(before);
    const EarlierState state = LookBack(then, FreedBetween(before, after), suspects);
    for (size_t i = 0; i < suspects.size(); ++i) {
      const uint64_t levels[] = {state.released[i], BytesOf(suspects[i].blocks)};
      growths.push_back(MeasureGrowth(levels, forecast::FirstPeriod::kHasOneTimeCosts));
      growths.back().mean /= folds;
    }
  }

  ProcessResult result = Conclude(source, after.folds, suspects, growths);
  result.is_diff = true;
  if (folds <= 0) return result;
  for (DeviceResult& device : result.devices) {
    device.growth = (BytesOn(device.device, BlocksSince(after, 0)) -
                     BytesOn(device.device, BlocksSince(before, 0))) /
                    folds;
  }
  return result;
}

}  // namespace vramtrace::analysis
