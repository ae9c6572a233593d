#include <algorithm>

#include "absl/strings/str_cat.h"
#include "tracker/analysis/advice/oom_advice.h"
#include "tracker/analysis/allocator/segments.h"
#include "tracker/analysis/oom/fit.h"
#include "tracker/analysis/sites/timeline.h"
#include "tracker/common/base/size.h"

namespace vramtrace::analysis {
namespace {

constexpr size_t kMostOoms = 10;
constexpr size_t kMostParts = 100;

// Blocks can overlap only where the trace lacks a free, and then the arithmetic would count twice.
void DropOverlaps(std::vector<const torch_snapshot::Life*>& live) {
  std::stable_sort(
      live.begin(), live.end(), [](const torch_snapshot::Life* a, const torch_snapshot::Life* b) {
        return std::tie(a->is_segment, a->address) < std::tie(b->is_segment, b->address);
      });
  const torch_snapshot::Life* last = nullptr;
  std::erase_if(live, [&](const torch_snapshot::Life* life) {
    const bool overlaps = last != nullptr && last->is_segment == life->is_segment &&
                          life->address < last->address + last->size;
    if (!overlaps) last = life;
    return overlaps;
  });
}

std::vector<WorkingPart> PartsOf(const std::vector<const torch_snapshot::Life*>& live,
                                 Sites& sites) {
  std::vector<WorkingPart> parts;
  for (const SiteGroup& group : sites.Group(live)) {
    BytesByRole roles = {};
    for (const torch_snapshot::Life* block : group.blocks)
      roles[static_cast<size_t>(sites.RoleOf(*block))] += block->size;
    for (size_t role = 0; role < roles.size() && parts.size() < kMostParts; ++role) {
      if (roles[role] != 0)
        parts.push_back({"", static_cast<format::Role>(role), "", group.origin->site, roles[role]});
    }
  }
  std::stable_sort(parts.begin(), parts.end(), [](auto& a, auto& b) { return a.bytes > b.bytes; });
  return parts;
}

// `blocks` are `live`, one for one.
std::vector<Pin> PinsOf(const std::vector<format::Block>& blocks,
                        const std::vector<const torch_snapshot::Life*>& live, Sites& sites) {
  std::vector<std::pair<const torch_snapshot::Life*, uint64_t>> pinned;
  for (const Segment& segment : SegmentsOf(blocks)) {
    if (segment.tensors.empty() || segment.FreeBytes() == 0 || segment.block->pool != 0) continue;
    const format::Block* oldest = *std::min_element(segment.tensors.begin(), segment.tensors.end(),
                                                    [](auto* a, auto* b) { return a->id < b->id; });
    pinned.emplace_back(live[oldest - blocks.data()], segment.FreeBytes());
  }
  return sites.Pins(pinned);
}

// Whatever the arithmetic says, a cause that comes before it in the order cannot be ruled out.
void Qualify(uint64_t reserved, OomResult& result) {
  const format::Oom& oom = result.record;
  result.confidence = Confidence::kWeak;
  result.remarks.clear();
  if (oom.free >= 0 && static_cast<uint64_t>(oom.free) >= oom.requested + (64 << 20)) {
    result.needed = oom.requested;
    result.remarks.push_back(absl::StrCat(
        "The device had ", FormatSize(oom.free),
        " free, which is enough. The limit may be torch.cuda.set_per_process_memory_fraction()."));
  } else if (oom.free >= 0 && oom.requested > oom.free + reserved) {
    result.remarks.push_back(absl::StrCat(
        "It would not have fitted even without all of PyTorch's ", FormatSize(reserved),
        ". Either it is too large for the card, or other processes or allocators have the rest, "
        "which this file does not show."));
    result.fix =
        "Check this request's shape, or work on it in pieces. See in nvidia-smi what else "
        "uses the card.";
  } else {
    result.remarks.emplace_back(
        "This file cannot tell garbage, leaks or earlier folds' leftovers from the work, and does "
        "not show other processes or allocators. Any of those may be the cause.");
  }
}

OomResult Explain(const torch_snapshot::History& history, size_t step, Sites& sites) {
  OomResult result{.record = history.ooms[history.steps[step].index]};
  std::vector<const torch_snapshot::Life*> live = LiveAfter(history, step, result.record.device);
  DropOverlaps(live);
  std::vector<format::Block> blocks;
  uint64_t reserved = 0;
  for (const torch_snapshot::Life* life : live) {
    format::Block& block = blocks.emplace_back(life->ToBlock());
    block.pool = std::min(block.pool, 1U);  // Private pools are all alike here.
    if (life->is_segment) reserved += life->size;
  }
  const format::Pool pools[] = {{1, format::PoolKind::kGraph}};
  Weigh(
      blocks, pools, [](const format::Block&) { return Cause::kWorkingSet; }, result);
  const std::span<const torch_snapshot::Step> later = std::span(history.steps).subspan(step);
  result.was_survived =
      std::any_of(later.begin(), later.end(), [&](const torch_snapshot::Step& next) {
        return next.kind == torch_snapshot::Step::kBegin && !history.lives[next.index].is_segment;
      });
  result.stack = sites.stacks().FramesOf(result.record.stack);
  result.working_set = PartsOf(live, sites);
  if (result.cause == Cause::kFragmentation) result.pins = PinsOf(blocks, live, sites);
  result.fix = AdviseOnOom(result, nullptr);
  Qualify(reserved, result);
  return result;
}

}  // namespace

std::vector<OomResult> ExplainOoms(const torch_snapshot::History& history, Sites& sites) {
  std::vector<OomResult> results;
  for (size_t i = 0; i < history.steps.size(); ++i) {
    const torch_snapshot::Step& step = history.steps[i];
    if (step.kind == torch_snapshot::Step::kOom && step.index + kMostOoms >= history.ooms.size())
      results.push_back(Explain(history, i, sites));
  }
  return results;
}

}  // namespace vramtrace::analysis
