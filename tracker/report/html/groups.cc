#include "tracker/report/html/groups.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "tracker/analysis/leaks/describe.h"
#include "tracker/analysis/leaks/owners.h"
#include "tracker/common/base/whose_code.h"

namespace vramtrace::html {
namespace {

// For each group that there is room for. Many stacks may have the same names, or be very deep.
constexpr size_t kMostStacks = 5;
constexpr size_t kMostFrames = 5;
constexpr size_t kMostNodes = 40;

std::string PlaceOf(const symbols::SourceFrame& site) {
  if (!site.file.empty())
    return absl::StrCat(std::string(rules::BaseName(site.file)), ":", site.line);
  if (!site.function.empty()) return site.function;
  return site.module.empty() ? "no stack" : std::string(rules::BaseName(site.module));
}

}  // namespace

Groups::Groups(trace::Trace& trace, const Claims& claims) : trace_(trace), claims_(claims) {
  const std::vector<format::Fold>& folds = trace.outline().folds;
  if (!folds.empty()) first_of_folds_ = folds.front().first_block;
}

Groups::Tally& Groups::TallyOf(const format::Block& block) {
  uint32_t owner_id = 0;
  if (const format::Owner* owner = trace_.OwnerOf(block.id)) {
    const auto [entry, is_new] =
        owner_ids_.try_emplace({analysis::ModelOf(*owner), owner->role}, owners_.size());
    if (is_new) owners_.push_back(entry->first);
    owner_id = entry->second;
  }
  const auto claim = claims_.find(block.id);
  const Key key(block.device, block.stack, owner_id,
                claim != claims_.end() ? claim->second : nullptr, block.id < first_of_folds_);
  return tallies_.try_emplace(key, Tally{.first_block = block.id}).first->second;
}

void Groups::OnAllocate(const format::Block& block) {
  DeviceGroups& device = devices_[block.device];
  ++device.events;
  device.has_segments |= block.is_segment;
  if (block.is_segment) return;
  Tally& tally = TallyOf(block);
  tally.live += block.size;
  tally.peak = std::max(tally.peak, tally.live);
  device.live += block.size;
  if (device.live <= device.peak) return;
  device.peak = device.live;
  device.peak_event = device.events;
}

void Groups::OnFree(const format::Block& block, uint64_t /*time*/) {
  DeviceGroups& device = devices_[block.device];
  ++device.events;
  if (block.is_segment) return;
  TallyOf(block).live -= block.size;
  device.live -= block.size;
}

Group Groups::Describe(const Key& key, bool is_named, CallTree& tree) {
  const auto& [device, stack, owner_id, finding, is_older] = key;
  Group group{.finding = finding, .is_older = is_older, .is_pooled = !is_named};
  if (!is_named) {
    group.owner = "smaller sites";
    return group;
  }
  const std::string recorded_model = trace_.ModelOf(stack);
  const std::vector<symbols::SourceFrame>& frames = trace_.FramesOf(stack);
  const symbols::SourceFrame& site = symbols::SiteAmong(frames);
  group.node = tree.Add(frames);
  group.site = tree.Intern(site);
  auto [model, role] = owners_[owner_id];
  const analysis::BlockOwner guess = analysis::GuessOwner(frames, recorded_model);
  if (model.empty()) model = guess.model;
  if (role == format::Role::kUnknown) role = guess.role;
  if (finding != nullptr && finding->verdict == analysis::Verdict::kLibrary) {
    group.owner = finding->what;
  } else if (role != format::Role::kUnknown) {
    group.owner = absl::StrCat(analysis::PluralOf(role), model.empty() ? "" : " of ", model);
  } else {
    group.owner = model.empty() ? PlaceOf(site) : model;
  }
  return group;
}

absl::Status Groups::Gather(size_t most, CallTree& tree) {
  if (absl::Status status = trace_.Replay(*this); !status.ok()) return status;
  std::vector<std::pair<const Key, Tally>*> order;
  order.reserve(tallies_.size());
  for (auto& entry : tallies_) order.push_back(&entry);
  std::sort(order.begin(), order.end(), [](auto* a, auto* b) {
    return std::tie(b->second.peak, a->second.first_block) <
           std::tie(a->second.peak, b->second.first_block);
  });
  absl::flat_hash_map<std::pair<Key, std::string>, uint32_t> places;
  const size_t most_frames = tree.frames().size() + most * kMostFrames;
  const size_t most_nodes = tree.nodes().size() + most * kMostNodes;
  for (size_t i = 0; i < order.size(); ++i) {
    auto& [key, tally] = *order[i];
    const bool is_named = places.size() < most && i < most * kMostStacks &&
                          tree.frames().size() < most_frames && tree.nodes().size() < most_nodes;
    Group group = Describe(key, is_named, tree);
    const format::Device device = std::get<0>(key);
    std::vector<Group>& groups = devices_[device].groups;
    const auto [place, is_new] = places.try_emplace(
        {Key(device, group.node, 0, group.finding, group.is_older), group.owner}, groups.size());
    if (is_new) groups.push_back(std::move(group));
    tally.group = place->second;
    groups[tally.group].weight += tally.peak;
    groups[tally.group].live += tally.live;
  }
  return absl::OkStatus();
}

}  // namespace vramtrace::html
