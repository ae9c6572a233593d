#include "tracker/analysis/sites/sites.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "tracker/analysis/advice/libraries.h"
#include "tracker/analysis/leaks/owners.h"

namespace vramtrace::analysis {
namespace {

using format::Block;

Origin OriginOf(const std::vector<SourceFrame>& frames, const SourceFrame& site) {
  Origin origin{site};
  for (const SourceFrame& frame : frames) {
    const advice::Library* library =
        frame.is_python ? nullptr : advice::FindLibrary("", frame.function, true);
    if (library != nullptr && !library->is_cache_of_tensors) origin.library = library->name;
  }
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

std::vector<std::pair<std::string, uint64_t>> LargestFirst(
    const std::map<std::string, uint64_t>& sums) {
  std::vector<std::pair<std::string, uint64_t>> rows(sums.begin(), sums.end());
  std::stable_sort(rows.begin(), rows.end(), [](auto& a, auto& b) { return a.second > b.second; });
  return rows;
}

Sites::StackInfo Sites::InfoOf(uint32_t stack) {
  StackInfo& info = by_stack_[stack];
  if (info.origin != nullptr) return info;
  if (stack == 0) return info = {&by_place_[{"", ""}]};
  const std::vector<SourceFrame>& frames = trace_.FramesOf(stack);
  Origin found = OriginOf(frames, trace_.SiteAmong(frames));
  Origin& kept = by_place_[{found.key, found.site.is_user ? found.site.file : ""}];
  if (kept.key.empty()) kept = std::move(found);
  return info = {&kept,
                 kept.library.empty() ? GuessOwner(frames, "").role : format::Role::kUnknown};
}

format::Role Sites::RoleOf(const Block& block) {
  const format::Owner* owner = trace_.OwnerOf(block.id);
  return owner != nullptr ? owner->role : InfoOf(block.stack).role;
}

std::vector<SiteGroup> Sites::Group(std::span<const Block> blocks) {
  std::vector<SiteGroup> groups;
  absl::flat_hash_map<const Origin*, size_t> indexes;
  for (const Block& block : blocks) {
    if (block.is_segment) continue;
    const Origin* origin = InfoOf(block.stack).origin;
    const auto [index, is_new] = indexes.try_emplace(origin, groups.size());
    SiteGroup& group = is_new ? groups.emplace_back(SiteGroup{origin}) : groups[index->second];
    group.bytes += block.size;
    group.blocks.push_back(&block);
  }
  SortBySize(groups);
  return groups;
}

std::vector<Pin> Sites::Pins(std::span<const Segment> segments) {
  const auto origin_of = [&](const Block& block) { return InfoOf(block.stack).origin; };
  std::vector<SiteGroup> groups;
  for (PinnedSegments& pin : FindPins(segments, origin_of)) {
    // A tensor that lies across several mappings counts once, and whole.
    pin.oldest.erase(std::unique(pin.oldest.begin(), pin.oldest.end()), pin.oldest.end());
    groups.push_back({origin_of(*pin.oldest.front()), pin.free, pin.oldest});
  }
  SortBySize(groups);
  groups.resize(std::min(groups.size(), kMostReportedPins));
  std::vector<Pin> pins;
  for (const SiteGroup& group : groups) {
    pins.push_back({trace_.FramesOf(group.blocks.front()->stack), 0, group.bytes});
    for (const Block* block : group.blocks) pins.back().bytes += block->size;
  }
  return pins;
}

}  // namespace vramtrace::analysis
