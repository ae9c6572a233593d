// The recorder's part in folds that nobody marked, whose ends are known only in hindsight.
#include <algorithm>

#include "tracker/shim/recorder/recorder.h"

namespace vramtrace::recorder {

Recorder::Position Recorder::PositionNow() {
  const Turn turn(*this);
  return {clock_.Now(), next_block_, stacks_.size(), blocks_.LiveBytes()};
}

uint64_t Recorder::TensorAt(uintptr_t address) {
  const Turn turn(*this);
  return blocks_.TensorAt(address).value_or(format::Block()).id;
}

Recorder::Sites Recorder::SitesOfFirstStacks(uint32_t count) {
  const Turn turn(*this);
  Sites sites;
  for (uint32_t id = 1; id <= count; ++id) sites.insert(stacks_.SiteOf(id));
  return sites;
}

uint64_t Recorder::FirstBlockFrom(const Sites& sites, uint64_t begin, uint64_t end, Sites* used) {
  const Turn turn(*this);
  uint64_t first = end;
  for (const format::Block& block : blocks_.BlocksSince(begin)) {
    const uint32_t site = stacks_.SiteOf(block.stack);
    if (block.id >= end || !sites.contains(site)) continue;
    first = std::min(first, block.id);
    if (used != nullptr) used->insert(site);
  }
  return first;
}

void Recorder::BeginFoundFold(format::Fold fold) {
  const Turn turn(*this);
  Begin(std::move(fold));
}

format::Fold Recorder::EndFoundFold(std::optional<uint64_t> end_block,
                                    const Surroundings& surroundings,
                                    std::map<format::Device, uint64_t>& late) {
  const Turn turn(*this);
  format::Fold& fold = folds_.at(folds_.size() - 1);
  const uint64_t end = std::max(end_block.value_or(next_block_), fold.first_block);
  if (end < next_block_) {
    for (const format::Block& block : blocks_.BlocksSince(end)) late[block.device] += block.size;
  }
  End(fold, end, surroundings);
  for (const auto& [device, bytes] : late) blocks_.CountAsYoung(device, bytes);
  return fold;
}

void Recorder::ReviseFoundFold(const format::Fold& fold, bool is_logged) {
  const Turn turn(*this);
  folds_.at(fold.id - 1) = fold;
  if (is_logged && log_) LogFold(fold);
}

void Recorder::WithdrawFoundFolds() {
  const Turn turn(*this);
  folds_.clear();
  ended_folds_ = 0;
  blocks_.ForgetGenerations();
  // An open fold 1 withdraws the log's records, and whatever comes next takes its place.
  if (log_) LogFold(format::Fold{.id = 1, .first_block = 1, .is_whole_run = true});
}

}  // namespace vramtrace::recorder
