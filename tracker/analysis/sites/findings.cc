#include "tracker/analysis/sites/findings.h"

#include <algorithm>
#include <bitset>
#include <map>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "tracker/analysis/advice/fixes.h"
#include "tracker/analysis/sites/namesakes.h"
#include "tracker/common/base/size.h"
#include "tracker/common/base/whose_code.h"
#include "tracker/read/symbols/named_stacks.h"

namespace vramtrace::analysis {
namespace {

constexpr size_t kMostListed = 8;
constexpr size_t kMostInnerLines = 3;
constexpr size_t kStretches = 8;
constexpr size_t kLeastStretches = 3;

constexpr char kWithoutStack[] =
    "The backward pass runs on a thread with no Python frames, so these may be gradients. They may "
    "also be older than the call of _record_memory_history().";
constexpr char kNoStacksAtAll[] =
    "This file has no stacks. PyTorch records them only after _record_memory_history().";
constexpr char kRecordStacks[] =
    "Call torch.cuda.memory._record_memory_history(stacks=\"all\") before the model is built, or "
    "use `vramtrace run`, which gives gradients the line of their backward().";

// Matches blocks of one size first, and of those the ones that stayed in place, so that the blocks
// which are left are most likely the new ones.
std::vector<const torch_snapshot::Life*> Unmatched(const SiteGroup& before,
                                                   std::vector<const torch_snapshot::Life*> after) {
  absl::flat_hash_set<std::pair<uint64_t, uint64_t>> places;
  absl::flat_hash_map<uint64_t, int64_t> sizes;
  for (const torch_snapshot::Life* block : before.blocks) {
    places.insert({block->address, block->size});
    ++sizes[block->size];
  }
  std::erase_if(after, [&](const torch_snapshot::Life* block) {
    return places.erase({block->address, block->size}) != 0 && sizes[block->size]-- > 0;
  });
  std::erase_if(after, [&](const torch_snapshot::Life* block) { return sizes[block->size]-- > 0; });
  return after;
}

// Such a site still counts as new: within one run, one line may free as much as another keeps.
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

// Whether the blocks are from all over the trace, unlike a model's or one step's.
bool HasBuiltUp(const SiteGroup& group, const ImportedTimeline& timeline) {
  std::bitset<kStretches> stretches;
  uint64_t first = UINT64_MAX;
  uint64_t last = 0;
  for (const torch_snapshot::Life* block : group.blocks) {
    if (block->time == 0) continue;
    stretches.set(std::min(block->time * kStretches / (timeline.duration + 1), kStretches - 1));
    first = std::min(first, block->time);
    last = std::max(last, block->time);
  }
  return stretches.count() >= kLeastStretches && last - first >= timeline.duration / 2;
}

std::string PlaceOf(const symbols::SourceFrame& frame) {
  return frame.file.empty()
             ? frame.function.substr(0, frame.function.find('('))
             : absl::StrCat(std::string(rules::BaseName(frame.file)), ":", frame.line);
}

// One line such as trainer.train() may stand for a whole model. Returns a sentence, or nothing.
std::string InnerLines(const SiteGroup& group, const torch_snapshot::Stacks& stacks) {
  absl::flat_hash_map<uint32_t, uint64_t> by_stack;
  for (const torch_snapshot::Life* block : group.blocks) by_stack[block->stack] += block->size;
  std::map<std::string, uint64_t> by_place;
  for (const auto& [stack, bytes] : by_stack) {
    std::vector<SourceFrame> inner = stacks.FramesOf(stack);
    inner.erase(std::ranges::find_if(inner, &SourceFrame::is_user), inner.end());
    const SourceFrame& frame = symbols::SiteAmong(inner);
    if (frame.is_python && !rules::IsTorchFile(frame.file)) by_place[PlaceOf(frame)] += bytes;
  }
  std::vector<std::pair<std::string, uint64_t>> places(by_place.begin(), by_place.end());
  std::stable_sort(places.begin(), places.end(),
                   [](auto& a, auto& b) { return a.second > b.second; });
  std::string text;
  for (size_t i = 0; i < std::min(places.size(), kMostInnerLines); ++i) {
    absl::StrAppend(&text, i == 0 ? "Inside that call: " : ", ", FormatSize(places[i].second),
                    " at ", places[i].first);
  }
  if (text.empty()) return text;
  return text + (places.size() > kMostInnerLines ? ", and more." : ".");
}

Finding Summarize(const SiteGroup& group, Sites& sites, format::Device device) {
  Finding finding{.confidence = Confidence::kWeak,
                  .device = device,
                  .bytes = group.bytes,
                  .blocks = group.blocks.size()};
  std::vector<const torch_snapshot::Life*> blocks = group.blocks;
  std::sort(blocks.begin(), blocks.end(),
            [](const torch_snapshot::Life* a, const torch_snapshot::Life* b) {
              return std::tie(a->size, a->id) > std::tie(b->size, b->id);
            });
  for (const torch_snapshot::Life* block : blocks) {
    if (finding.items.size() < kMostListed)
      finding.items.push_back({.bytes = block->size, .role = sites.RoleOf(*block), .fold = -1});
    finding.block_ids.push_back(block->id);
  }
  finding.stack = sites.stacks().FramesOf(blocks.front()->stack);
  finding.what = absl::StrCat(blocks.size(), blocks.size() == 1 ? " block" : " blocks");
  advice::Fix fix = advice::FindFix({});
  finding.rule = fix.rule;
  finding.fix = std::move(fix.text);
  return finding;
}

Finding OfSite(const SiteGroup& group, std::string_view distinct_path, Sites& sites,
               const ImportedDevice& device) {
  Finding finding = Summarize(group, sites, device.device);
  const Origin& origin = *group.origin;
  finding.id = origin.key;
  if (origin.key.empty()) {
    finding.what += " with no stack";
    finding.remarks = {sites.stacks().empty() ? kNoStacksAtAll : kWithoutStack};
    finding.fix = kRecordStacks;
  } else {
    finding.sites = {{origin.site, group.bytes}};
    const std::string path(distinct_path);
    finding.id += path;
    absl::StrAppend(
        &finding.what, " from ",
        path.empty() ? PlaceOf(origin.site) : absl::StrCat(path, ":", origin.site.line));
    if (!origin.library.empty())
      finding.remarks = {
          absl::StrCat("By their stack, these are ", std::string(origin.library), ".")};
    if (std::string inner = InnerLines(group, sites.stacks());
        !inner.empty() && origin.site.is_user)
      finding.remarks.push_back(std::move(inner));
  }
  if (group.moved_from != nullptr) {
    finding.remarks.insert(finding.remarks.begin(),
                           absl::StrCat(PlaceOf(group.moved_from->site),
                                        " held just as much before. If the file was edited in "
                                        "between, this may be that line, moved."));
  }
  // A trace may be of one step, whose backward pass makes gradients all through it.
  const bool is_backward = !origin.key.empty() && !origin.site.is_python && !origin.site.is_user;
  if (!device.change && !is_backward && device.timeline && HasBuiltUp(group, *device.timeline)) {
    finding.remarks.insert(finding.remarks.begin(),
                           "They were made all through the trace, and are still there. If it "
                           "spans several steps, they are piling up.");
  }
  return finding;
}

Finding OfRest(std::span<const SiteGroup> groups, Sites& sites, format::Device device) {
  SiteGroup all;
  for (const SiteGroup& group : groups) {
    all.bytes += group.bytes;
    all.blocks.insert(all.blocks.end(), group.blocks.begin(), group.blocks.end());
  }
  Finding finding = Summarize(all, sites, device);
  finding.id = "other sites";
  absl::StrAppend(&finding.what, " from ", groups.size(), " smaller sites");
  for (const SiteGroup& group : groups.first(std::min(groups.size(), kMostListed)))
    finding.sites.push_back({group.origin->site, group.bytes});
  return finding;
}

std::optional<symbols::SourceFrame> CommonFrame(const std::vector<SiteGroup>& groups,
                                                const torch_snapshot::Stacks& stacks) {
  std::vector<bool> is_seen(stacks.size());
  std::vector<uint32_t> common;  // The user's frames, outermost first.
  for (const SiteGroup& group : groups) {
    for (const torch_snapshot::Life* block : group.blocks) {
      if (block->stack == 0 || is_seen[block->stack]) continue;
      is_seen[block->stack] = true;
      const std::span<const uint32_t> ids = stacks.IdsOf(block->stack);
      std::vector<uint32_t> own;
      std::copy_if(ids.rbegin(), ids.rend(), std::back_inserter(own),
                   [&](uint32_t id) { return stacks.frame(id).is_user; });
      if (common.empty()) common = own;
      common.erase(std::mismatch(common.begin(), common.end(), own.begin(), own.end()).first,
                   common.end());
      if (common.empty()) return std::nullopt;
    }
  }
  return common.empty() ? std::nullopt : std::optional(stacks.frame(common.back()));
}

}  // namespace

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

std::vector<Finding> DescribeSites(const std::vector<SiteGroup>& groups, size_t most, Sites& sites,
                                   ImportedDevice& device) {
  std::vector<Finding> findings;
  std::vector<SiteGroup> rest;
  const std::vector<std::string_view> paths = DistinctPaths(groups);
  for (size_t i = 0; i < groups.size(); ++i) {
    const SiteGroup& group = groups[i];
    if (group.origin->key.empty()) device.without_stack = group.bytes;
    if (findings.size() < most || group.origin->key.empty() || groups.size() == most + 1) {
      findings.push_back(OfSite(group, paths[i], sites, device));
    } else {
      rest.push_back(group);
    }
  }
  if (!rest.empty()) findings.push_back(OfRest(rest, sites, device.device));
  device.common_frame = CommonFrame(groups, sites.stacks());
  return findings;
}

}  // namespace vramtrace::analysis
