#include "tracker/analysis/growth/step_growth.h"

#include <algorithm>
#include <array>
#include <map>

#include "absl/strings/str_cat.h"
#include "tracker/analysis/advice/fixes.h"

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
  std::array<uint64_t, 3> thirds = {};
  for (const Survivor& survivor : blocks) {
    const size_t next =
        std::upper_bound(marks.begin(), marks.end(), survivor.block->id) - marks.begin();
    if (next >= 2 && next - 2 < stretches)
      thirds[(next - 2) * 3 / stretches] += survivor.block->size;
  }
  if (*std::min_element(thirds.begin(), thirds.end()) == 0) return std::nullopt;
  return std::max<uint64_t>((thirds[0] + thirds[1] + thirds[2]) / stretches / steps.stride, 1);
}

std::vector<Leak> FindLeaksOfSteps(Scene& scene, std::vector<const format::Block*>& blocks,
                                   size_t explained) {
  const format::Steps& steps = scene.snapshot.info.steps;
  if (steps.first_blocks.size() < kFewestMarks) return {};
  std::map<std::pair<format::Device, uint32_t>, std::vector<Survivor>> by_site;
  for (const format::Block* block : blocks) {
    const format::Stack& stack = scene.stacks.RecordOf(block->stack);
    by_site[{block->device, stack.python != 0 ? stack.python : stack.native}].push_back({block});
  }
  std::vector<const format::Block*> piling;
  for (const auto& [site, survivors] : by_site) {
    if (!BytesPerStep(steps, survivors)) continue;
    for (const Survivor& survivor : survivors) piling.push_back(survivor.block);
  }
  if (piling.empty()) return {};

  // With each step as a fold, the holder is where the steps' leftovers part ways.
  scene.periods = steps.first_blocks;
  std::vector<Leak> leaks = FindLeaks(scene, piling, explained);
  scene.periods = {};
  std::erase_if(leaks, [&](const Leak& leak) { return !BytesPerStep(steps, leak.blocks); });
  absl::flat_hash_set<const format::Block*> taken;
  for (Leak& leak : leaks) {
    leak.traits |= rules::kGrowing | rules::kEachStep;
    for (Survivor& survivor : leak.blocks) {
      survivor.fold = FoldOf(scene.snapshot, *survivor.block);
      taken.insert(survivor.block);
    }
  }
  std::erase_if(blocks, [&](const format::Block* block) { return taken.contains(block); });
  return leaks;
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
