#include "tracker/analysis/sites/block_groups.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "tracker/analysis/advice/oom_advice.h"
#include "tracker/analysis/leaks/describe.h"
#include "tracker/analysis/leaks/owners.h"

namespace vramtrace::analysis {
namespace {

// Limits on the naming of stacks, since many may have the same names, or be very deep.
constexpr size_t kStacksPerGroup = 5;
constexpr size_t kFramesPerGroup = 5;
constexpr size_t kNodesPerGroup = 40;

}  // namespace

FindingsByBlock MapBlocksToFindings(const ProcessResult& process) {
  FindingsByBlock findings;
  const auto assign = [&](const Finding& finding, uint64_t end_block) {
    for (const uint64_t id : finding.block_ids) {
      if (id < end_block || finding.verdict == Verdict::kLibrary)
        findings.try_emplace(id, &finding);
    }
  };
  // The fold that a process died in had no chance to give its memory back.
  uint64_t end_block = UINT64_MAX;
  if (const OomResult* oom = process.FatalOom()) {
    for (const format::Fold& fold : process.folds) {
      if (fold.end_time > oom->record.time) end_block = std::min(end_block, fold.first_block);
    }
  }
  if (!process.ooms.empty() && BlamesFindings(process.ooms.back())) {
    for (const Finding& finding : process.ooms.back().findings) assign(finding, UINT64_MAX);
  }
  for (const Finding& finding : process.findings) assign(finding, end_block);
  return findings;
}

BlockGrouper::BlockGrouper(trace::Trace& trace, const FindingsByBlock& findings)
    : trace_(trace), findings_(findings) {
  const std::vector<format::Fold>& folds = trace.outline().folds;
  if (!folds.empty()) first_of_folds_ = folds.front().first_block;
}

BlockGrouper::Tally& BlockGrouper::TallyOf(const format::Block& block) {
  uint32_t owner_id = 0;
  if (const format::Owner* owner = trace_.OwnerOf(block.id)) {
    const auto [entry, is_new] =
        owner_ids_.try_emplace({ModelOf(*owner), owner->role}, owners_.size());
    if (is_new) owners_.push_back(entry->first);
    owner_id = entry->second;
  }
  const auto found = findings_.find(block.id);
  const Key key(block.device, block.stack, owner_id,
                found != findings_.end() ? found->second : nullptr, block.id < first_of_folds_);
  return tallies_.try_emplace(key, Tally{.first_block = block.id}).first->second;
}

BlockGroup BlockGrouper::Describe(const Key& key, bool is_named, CallTree& tree) {
  const auto& [device, stack, owner_id, finding, is_older] = key;
  BlockGroup group{.finding = finding, .is_older = is_older, .is_remainder = !is_named};
  if (!is_named) {
    group.owner = "smaller sites";
    return group;
  }
  const std::string recorded_model = trace_.ModelOf(stack);
  const std::vector<SourceFrame>& frames = trace_.FramesOf(stack);
  const SourceFrame& site = trace_.SiteAmong(frames);
  group.node = tree.Add(frames);
  group.site = tree.Intern(site);
  auto [model, role] = owners_[owner_id];
  const BlockOwner guess = GuessOwner(frames, recorded_model);
  if (model.empty()) model = guess.model;
  if (role == format::Role::kUnknown) role = guess.role;
  if (finding != nullptr && finding->verdict == Verdict::kLibrary) {
    group.owner = finding->what;
  } else if (role != format::Role::kUnknown) {
    group.owner = absl::StrCat(PluralOf(role), model.empty() ? "" : " of ", model);
  } else {
    group.owner = model.empty() ? PlaceOrFunctionOf(site) : model;
  }
  if (group.owner.empty()) group.owner = "no stack";
  return group;
}

absl::Status BlockGrouper::Run(size_t most, CallTree& tree) {
  const auto count = [&](const trace::Event& event) {
    devices_[event.block.device].level.Apply(event);
    if (event.block.is_segment) return;
    Tally& tally = TallyOf(event.block);
    tally.live += event.change();
    tally.peak = std::max(tally.peak, tally.live);
  };
  if (absl::Status status = trace_.Replay({count}); !status.ok()) return status;
  std::vector<std::pair<const Key, Tally>*> order;
  order.reserve(tallies_.size());
  for (auto& entry : tallies_) order.push_back(&entry);
  std::sort(order.begin(), order.end(), [](auto* a, auto* b) {
    return std::tie(b->second.peak, a->second.first_block) <
           std::tie(a->second.peak, b->second.first_block);
  });
  absl::flat_hash_map<std::pair<Key, std::string>, uint32_t> places;
  const size_t most_frames = tree.frames().size() + most * kFramesPerGroup;
  const size_t most_nodes = tree.nodes().size() + most * kNodesPerGroup;
  for (size_t i = 0; i < order.size(); ++i) {
    auto& [key, tally] = *order[i];
    const bool is_named = places.size() < most && i < most * kStacksPerGroup &&
                          tree.frames().size() < most_frames && tree.nodes().size() < most_nodes;
    BlockGroup group = Describe(key, is_named, tree);
    const format::Device device = std::get<0>(key);
    std::vector<BlockGroup>& groups = devices_[device].groups;
    const auto [place, is_new] = places.try_emplace(
        {Key(device, group.node, 0, group.finding, group.is_older), group.owner}, groups.size());
    if (is_new) groups.push_back(std::move(group));
    tally.group = place->second;
    groups[tally.group].peaks += tally.peak;
    groups[tally.group].live += tally.live;
  }
  return absl::OkStatus();
}

}  // namespace vramtrace::analysis
