#include "tracker/analysis/sites/sites.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "tracker/analysis/advice/libraries.h"
#include "tracker/analysis/leaks/owners.h"

namespace vramtrace::analysis {
namespace {

constexpr size_t kMostPins = 5;

const SourceFrame& SiteOf(const std::vector<SourceFrame>& frames) {
  const SourceFrame& site = symbols::SiteAmong(frames);
  if (site.is_user || site.is_python) return site;
  // With C++ frames alone, the autograd node or the program's own function says most.
  for (const SourceFrame& frame : frames) {
    if (frame.function == "main" || (frame.function.starts_with("torch::autograd::") &&
                                     frame.function.find("::apply(") != std::string::npos))
      return frame;
  }
  return site;
}

Origin OriginOf(const std::vector<SourceFrame>& frames) {
  Origin origin{SiteOf(frames)};
  for (const SourceFrame& frame : frames) {
    const advice::Library* library =
        frame.is_python ? nullptr : advice::FindLibrary("", frame.function, true);
    if (library != nullptr && !library->is_cache_of_tensors) origin.library = library->name;
  }
  const SourceFrame& site = origin.site;
  // The folder tells apart the many files called utils.py.
  const size_t name = site.file.rfind('/');
  const size_t folder = name == 0 || name == std::string::npos || site.is_user
                            ? name
                            : site.file.rfind('/', name - 1);
  origin.key = absl::StrCat(site.function, "|", site.file.substr(folder + 1), "|", site.line, "|",
                            std::string(origin.library));
  return origin;
}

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
  const std::vector<SourceFrame> frames = stacks_.FramesOf(stack);
  Origin found = OriginOf(frames);
  Origin& kept = by_place_[{found.key, found.site.is_user ? found.site.file : ""}];
  if (kept.key.empty()) kept = std::move(found);
  return known = {&kept,
                  kept.library.empty() ? GuessOwner(frames, "").role : format::Role::kUnknown};
}

format::Role Sites::RoleOf(const torch_snapshot::Life& block) {
  return block.role != format::Role::kUnknown ? block.role : Of(block.stack).role;
}

std::vector<SiteGroup> Sites::Group(std::span<const torch_snapshot::Life* const> lives) {
  std::vector<SiteGroup> groups;
  absl::flat_hash_map<const Origin*, size_t> indexes;
  for (const torch_snapshot::Life* life : lives) {
    if (life->is_segment) continue;
    const Origin* origin = Of(life->stack).origin;
    const auto [index, is_new] = indexes.try_emplace(origin, groups.size());
    SiteGroup& group = is_new ? groups.emplace_back(SiteGroup{origin}) : groups[index->second];
    group.bytes += life->size;
    group.blocks.push_back(life);
  }
  SortBySize(groups);
  return groups;
}

std::vector<Pin> Sites::Pins(
    std::span<const std::pair<const torch_snapshot::Life*, uint64_t>> segments) {
  std::vector<const torch_snapshot::Life*> blocks;
  absl::flat_hash_map<const torch_snapshot::Life*, uint64_t> free;
  for (const auto& [block, bytes] : segments) {
    if (!free.contains(block)) blocks.push_back(block);
    free[block] += bytes;
  }
  std::vector<SiteGroup> groups = Group(blocks);
  for (SiteGroup& group : groups) {
    group.bytes = 0;
    for (const torch_snapshot::Life* block : group.blocks) group.bytes += free[block];
  }
  SortBySize(groups);
  groups.resize(std::min(groups.size(), kMostPins));
  std::vector<Pin> pins;
  for (const SiteGroup& group : groups) {
    pins.push_back({stacks_.FramesOf(group.blocks.front()->stack), 0, group.bytes});
    for (const torch_snapshot::Life* block : group.blocks) pins.back().bytes += block->size;
  }
  return pins;
}

}  // namespace vramtrace::analysis
