#include "tracker/analysis/sites/difference.h"

#include <algorithm>
#include <numeric>

#include "absl/container/flat_hash_set.h"
#include "tracker/common/base/whose_code.h"

namespace vramtrace::analysis {
namespace {

using format::Block;

using Name = std::pair<std::string_view, std::string_view>;

// How many of a path's last parts are compared. There are few, so that a deep path costs little.
constexpr size_t kDepths[] = {0, 2, 3, 4, 5, 6, SIZE_MAX};

// The key, and the last `depth` parts of the path.
Name KeyAndPathOf(const SiteGroup& group, size_t depth) {
  const std::string_view file = group.origin->site.file;
  if (depth == 0) return {group.origin->key, {}};
  for (size_t at = file.size(); at > 0; --at) {
    if (file[at - 1] == '/' && --depth == 0) return {group.origin->key, file.substr(at)};
  }
  return {group.origin->key, file};
}

// For each of `after`, the same site in `before`, or null. The program may have been in another
// folder then, so of several with its key it is the one whose path ends most alike.
std::vector<const SiteGroup*> Counterparts(const std::vector<SiteGroup>& before,
                                           const std::vector<SiteGroup>& after) {
  std::vector<const SiteGroup*> found(after.size());
  std::vector<bool> is_taken(before.size());
  for (auto depth = std::rbegin(kDepths); depth != std::rend(kDepths); ++depth) {
    absl::flat_hash_map<Name, std::vector<size_t>> waiting;  // The largest last.
    for (size_t i = before.size(); i-- > 0;) {
      if (!is_taken[i]) waiting[KeyAndPathOf(before[i], *depth)].push_back(i);
    }
    for (size_t i = 0; i < after.size() && !waiting.empty(); ++i) {
      if (found[i] != nullptr) continue;
      const auto alike = waiting.find(KeyAndPathOf(after[i], *depth));
      if (alike == waiting.end() || alike->second.empty()) continue;
      found[i] = &before[alike->second.back()];
      is_taken[alike->second.back()] = true;
      alike->second.pop_back();
    }
  }
  return found;
}

// Matches blocks of one size first, and of those the ones that stayed in place, so that the blocks
// which are left are most likely the new ones.
std::vector<const Block*> Unmatched(const SiteGroup& before, std::vector<const Block*> after) {
  absl::flat_hash_set<std::pair<uint64_t, uint64_t>> places;
  absl::flat_hash_map<uint64_t, int64_t> sizes;
  for (const Block* block : before.blocks) {
    places.insert({block->address, block->size});
    ++sizes[block->size];
  }
  std::erase_if(after, [&](const Block* block) {
    return places.erase({block->address, block->size}) != 0 && sizes[block->size]-- > 0;
  });
  std::erase_if(after, [&](const Block* block) { return sizes[block->size]-- > 0; });
  return after;
}

// Finds the new sites that look like a vanished one after an edit. They still count as new: within
// one run, one line may free as much as another keeps.
void NoteMoves(const std::vector<SiteGroup>& before, const std::vector<const SiteGroup*>& earlier,
               std::vector<SiteGroup>& after) {
  using Likeness = std::tuple<std::string_view, std::string_view, uint64_t>;
  const auto likeness_of = [](const SiteGroup& group) {
    const symbols::SourceFrame& site = group.origin->site;
    return Likeness(site.function, rules::BaseName(site.file), group.bytes);
  };
  const absl::flat_hash_set<const SiteGroup*> paired(earlier.begin(), earlier.end());
  absl::flat_hash_map<Likeness, const Origin*> gone;
  for (const SiteGroup& group : before) {
    if (group.origin->site.line != 0 && !paired.contains(&group))
      gone.try_emplace(likeness_of(group), group.origin);
  }
  for (size_t i = 0; i < after.size(); ++i) {
    if (earlier[i] != nullptr) continue;
    if (const auto alike = gone.extract(likeness_of(after[i])))
      after[i].moved_from = alike.mapped();
  }
}

}  // namespace

std::vector<std::string_view> DistinctPaths(const std::vector<SiteGroup>& groups) {
  std::vector<std::string_view> paths(groups.size());
  std::vector<size_t> left(groups.size());
  std::iota(left.begin(), left.end(), 0);
  for (const size_t depth : kDepths) {
    absl::flat_hash_map<Name, size_t> counts;
    for (const size_t i : left) ++counts[KeyAndPathOf(groups[i], depth)];
    std::erase_if(left, [&](size_t i) {
      const Name name = KeyAndPathOf(groups[i], depth);
      paths[i] = name.second;
      return counts[name] == 1;
    });
  }
  return paths;
}

uint64_t KeepGains(const std::vector<SiteGroup>& before, std::vector<SiteGroup>& after) {
  const std::vector<const SiteGroup*> earlier = Counterparts(before, after);
  NoteMoves(before, earlier, after);
  uint64_t released = 0;
  for (const SiteGroup& group : before) released += group.bytes;
  for (size_t i = 0; i < after.size(); ++i) {
    if (earlier[i] == nullptr) continue;
    SiteGroup& group = after[i];
    const uint64_t kept = std::min(group.bytes, earlier[i]->bytes);
    released -= kept;
    group.bytes -= kept;
    group.blocks = Unmatched(*earlier[i], std::move(group.blocks));
  }
  std::erase_if(after, [](const SiteGroup& group) { return group.bytes == 0; });
  SortBySize(after);
  return released;
}

}  // namespace vramtrace::analysis
