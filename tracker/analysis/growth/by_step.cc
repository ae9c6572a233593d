#include "tracker/analysis/growth/by_step.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "tracker/analysis/advice/fixes.h"
#include "tracker/common/forecast/growth.h"

namespace vramtrace::analysis {
namespace {

// The first stretch between marks has the one-time costs, and the last the work in progress.
constexpr size_t kFewestMarks = 6;

}  // namespace

std::optional<int64_t> BytesPerStep(const format::Steps& steps,
                                    const std::vector<Survivor>& blocks) {
  const std::vector<uint64_t>& marks = steps.first_blocks;
  if (marks.size() < kFewestMarks || steps.stride == 0) return std::nullopt;
  const size_t stretches = marks.size() - 3;
  std::vector<uint64_t> levels(stretches + 1);
  for (const Survivor& survivor : blocks) {
    const size_t next = std::ranges::upper_bound(marks, survivor.block->id) - marks.begin();
    if (next >= 2 && next - 2 < stretches) levels[next - 1] += survivor.block->size;
  }
  std::partial_sum(levels.begin(), levels.end(), levels.begin());
  const forecast::Growth growth = MeasureGrowth(levels, forecast::FirstPeriod::kHasOneTimeCosts);
  if (!growth.piles_up || !growth.is_sustained) return std::nullopt;
  return std::max<uint64_t>(growth.mean / steps.stride, 1);
}

std::vector<Suspect> FindSuspectsOfSteps(HeapModel& heap, Blocks& blocks, size_t explained) {
  const format::Steps& steps = heap.snapshot.info.steps;
  if (steps.first_blocks.size() < kFewestMarks) return {};
  std::map<std::pair<format::Device, uint32_t>, std::vector<Survivor>> by_site;
  for (const format::Block* block : blocks) {
    const format::Stack& stack = heap.stacks.RecordOf(block->stack);
    by_site[{block->device, stack.python != 0 ? stack.python : stack.native}].push_back({block});
  }
  Blocks piling;
  for (const auto& [site, survivors] : by_site) {
    if (!BytesPerStep(steps, survivors)) continue;
    for (const Survivor& survivor : survivors) piling.push_back(survivor.block);
  }
  if (piling.empty()) return {};

  // With each step as a fold, the holder is where the steps' leftovers part ways.
  heap.periods = steps.first_blocks;
  std::vector<Suspect> suspects = FindSuspects(heap, piling, explained);
  heap.periods = {};
  std::erase_if(suspects,
                [&](const Suspect& suspect) { return !BytesPerStep(steps, suspect.blocks); });
  absl::flat_hash_set<const format::Block*> taken;
  for (Suspect& suspect : suspects) {
    suspect.traits |= advice::kGrowing | advice::kEachStep;
    for (Survivor& survivor : suspect.blocks) {
      survivor.fold = FoldOf(heap.snapshot, *survivor.block);
      taken.insert(survivor.block);
    }
  }
  std::erase_if(blocks, [&](const format::Block* block) { return taken.contains(block); });
  return suspects;
}

void AddEarlierGrowth(const ProcessResult& earlier, ProcessResult& result) {
  const auto is_known = [&](const Finding& finding) {
    return std::any_of(result.findings.begin(), result.findings.end(), [&](const Finding& other) {
      if (other.device != finding.device || other.bytes_per_step.value_or(0) == 0) return false;
      return other.id == finding.id || (!other.sites.empty() && !finding.sites.empty() &&
                                        other.sites[0].frame.file == finding.sites[0].frame.file &&
                                        other.sites[0].frame.line == finding.sites[0].frame.line);
    });
  };
  std::vector<Finding> added;
  for (Finding finding : earlier.findings) {
    if (finding.bytes_per_step.value_or(0) == 0 || is_known(finding)) continue;
    finding.remarks.push_back(absl::StrCat("This is as it stood after ", earlier.steps.count,
                                           " steps. It was released before the run ended."));
    for (DeviceResult& device : result.devices) {
      if (device.device == finding.device)
        device.growth_per_step = device.growth_per_step.value_or(0) + *finding.bytes_per_step;
    }
    added.push_back(std::move(finding));
  }
  result.findings.insert(result.findings.end(), added.begin(), added.end());
  std::stable_sort(result.findings.begin(), result.findings.end(),
                   [](const Finding& a, const Finding& b) { return a.bytes > b.bytes; });
}

}  // namespace vramtrace::analysis
