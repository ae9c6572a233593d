#include "tracker/analysis/growth/uneven.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "tracker/analysis/advice/fixes.h"
#include "tracker/analysis/leaks/leaks.h"

namespace vramtrace::analysis {

bool GrowsUnevenly(const Finding& finding, const ProcessResult& process) {
  return finding.verdict != Verdict::kLibrary && finding.bytes_per_fold == 0 &&
         finding.folds.size() >= 3 && finding.folds.back() + 1 < std::ssize(process.folds);
}

void MarkDroppers(const format::Snapshot& previous, const format::Snapshot& last,
                  std::vector<Leak>& leaks) {
  absl::flat_hash_set<uint64_t> live;
  for (const format::Block& block : last.blocks) live.insert(block.id);
  absl::flat_hash_map<std::pair<format::Device, uint32_t>, int> oldest_freed;
  for (const format::Block& block : previous.blocks) {
    if (block.is_segment || block.stack == 0 || live.contains(block.id)) continue;
    const int fold = FoldOf(previous, block);
    int& oldest = oldest_freed.try_emplace({block.device, block.stack}, fold).first->second;
    oldest = std::min(oldest, fold);
  }
  for (Leak& leak : leaks) {
    const int first = std::ranges::min_element(leak.blocks, {}, &Survivor::fold)->fold;
    if (std::ranges::any_of(leak.blocks, [&](const Survivor& one) {
          const auto freed = oldest_freed.find({one.block->device, one.block->stack});
          return freed != oldest_freed.end() && freed->second < first;
        }))
      leak.traits |= rules::kDropsOldest;
  }
}

void AddSwings(ProcessResult& result) {
  for (DeviceResult& device : result.devices) {
    device.swing = forecast::FindSwing(result.folds, device.device);
    for (Finding& finding : result.findings) {
      if (finding.device == device.device) finding.is_steady = !device.swing;
    }
  }
}

}  // namespace vramtrace::analysis
