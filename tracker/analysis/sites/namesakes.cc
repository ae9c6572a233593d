#include "tracker/analysis/sites/namesakes.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace vramtrace::analysis {
namespace {

using Name = std::pair<std::string_view, std::string_view>;

// How many of a path's last parts are compared. There are few, so that a deep path costs little.
constexpr size_t kDepths[] = {0, 2, 3, 4, 5, 6, SIZE_MAX};

// The key, and the last `depth` parts of the path.
Name NameOf(const SiteGroup& group, size_t depth) {
  const std::string_view file = group.origin->site.file;
  if (depth == 0) return {group.origin->key, {}};
  for (size_t at = file.size(); at > 0; --at) {
    if (file[at - 1] == '/' && --depth == 0) return {group.origin->key, file.substr(at)};
  }
  return {group.origin->key, file};
}

}  // namespace

std::vector<std::string_view> DistinctPaths(const std::vector<SiteGroup>& groups) {
  std::vector<std::string_view> paths(groups.size());
  std::vector<size_t> left(groups.size());
  for (size_t i = 0; i < left.size(); ++i) left[i] = i;
  for (const size_t depth : kDepths) {
    absl::flat_hash_map<Name, size_t> counts;
    for (const size_t i : left) ++counts[NameOf(groups[i], depth)];
    std::erase_if(left, [&](size_t i) {
      const Name name = NameOf(groups[i], depth);
      paths[i] = name.second;
      return counts[name] == 1;
    });
  }
  return paths;
}

std::vector<const SiteGroup*> Counterparts(const std::vector<SiteGroup>& before,
                                           const std::vector<SiteGroup>& after) {
  std::vector<const SiteGroup*> found(after.size());
  std::vector<bool> is_taken(before.size());
  for (auto depth = std::rbegin(kDepths); depth != std::rend(kDepths); ++depth) {
    absl::flat_hash_map<Name, std::vector<size_t>> waiting;  // The largest last.
    for (size_t i = before.size(); i-- > 0;) {
      if (!is_taken[i]) waiting[NameOf(before[i], *depth)].push_back(i);
    }
    for (size_t i = 0; i < after.size() && !waiting.empty(); ++i) {
      if (found[i] != nullptr) continue;
      const auto alike = waiting.find(NameOf(after[i], *depth));
      if (alike == waiting.end() || alike->second.empty()) continue;
      found[i] = &before[alike->second.back()];
      is_taken[alike->second.back()] = true;
      alike->second.pop_back();
    }
  }
  return found;
}

}  // namespace vramtrace::analysis
