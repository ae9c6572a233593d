#include "tracker/analysis/sites/sites.h"

#include <algorithm>

namespace vramtrace::torch_snapshot {
namespace {

constexpr size_t kMostPins = 5;

}  // namespace

void SortBySize(std::vector<SiteGroup>& groups) {
  // Of two alike, the one that has a stack comes first.
  std::sort(groups.begin(), groups.end(), [](const SiteGroup& a, const SiteGroup& b) {
    return std::tie(a.bytes, a.origin->key, a.origin->site.file) >
           std::tie(b.bytes, b.origin->key, b.origin->site.file);
  });
}

Sites::Known Sites::Of(uint32_t stack) {
  Known& known = by_stack_[stack];
  if (known.origin != nullptr) return known;
  if (stack == 0) return known = {&by_place_[{"", ""}]};
  const Stacks::Summary summary = stacks_.SummaryOf(stack);
  const Stacks::Origin*& origin = by_frame_[{summary.site, summary.library}];
  if (origin == nullptr) {
    Stacks::Origin found = stacks_.OriginOf(summary);
    Stacks::Origin& kept = by_place_[{found.key, found.site.is_user ? found.site.file : ""}];
    if (kept.key.empty()) kept = std::move(found);
    origin = &kept;
  }
  return known = {origin, summary.role};
}

format::Role Sites::RoleOf(const Life& block) {
  return block.role != format::Role::kUnknown ? block.role : Of(block.stack).role;
}

std::vector<SiteGroup> Sites::Group(std::span<const Life* const> lives) {
  std::vector<SiteGroup> groups;
  absl::flat_hash_map<const Stacks::Origin*, size_t> indexes;
  for (const Life* life : lives) {
    if (life->is_segment) continue;
    const Stacks::Origin* origin = Of(life->stack).origin;
    const auto [index, is_new] = indexes.try_emplace(origin, groups.size());
    SiteGroup& group = is_new ? groups.emplace_back(SiteGroup{origin}) : groups[index->second];
    group.bytes += life->size;
    group.blocks.push_back(life);
  }
  SortBySize(groups);
  return groups;
}

std::vector<analysis::Pin> Sites::Pins(std::span<const std::pair<const Life*, uint64_t>> segments) {
  std::vector<const Life*> blocks;
  absl::flat_hash_map<const Life*, uint64_t> free;
  for (const auto& [block, bytes] : segments) {
    if (!free.contains(block)) blocks.push_back(block);
    free[block] += bytes;
  }
  std::vector<SiteGroup> groups = Group(blocks);
  for (SiteGroup& group : groups) {
    group.bytes = 0;
    for (const Life* block : group.blocks) group.bytes += free[block];
  }
  SortBySize(groups);
  groups.resize(std::min(groups.size(), kMostPins));
  std::vector<analysis::Pin> pins;
  for (const SiteGroup& group : groups) {
    pins.push_back({stacks_.FramesOf(group.blocks.front()->stack), 0, group.bytes});
    for (const Life* block : group.blocks) pins.back().bytes += block->size;
  }
  return pins;
}

}  // namespace vramtrace::torch_snapshot
