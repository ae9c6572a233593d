#include "tracker/shim/recorder/fold_recorder.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>

#include "tracker/shim/recorder/process_folder.h"

namespace vramtrace::recorder {

// Folds on different threads may overlap, so each boundary hands the peak so far to all open ones.
void FoldRecorder::UpdateOpenFolds() {
  const std::vector<format::Usage> now = recorder_.tables_.blocks.TakeUsage();
  while (first_open_ < folds_.size() && folds_[first_open_].has_ended()) ++first_open_;
  for (format::Fold& fold : std::span(folds_).subspan(first_open_)) {
    if (fold.has_ended()) continue;
    fold.usage.resize(now.size());
    for (size_t i = 0; i < now.size(); ++i) {
      const format::Usage before = std::exchange(fold.usage[i], now[i]);
      format::Usage& usage = fold.usage[i];
      usage.peak = std::max(before.peak, now[i].peak);
      usage.mapped_in_peak = usage.peak - std::max(before.unmapped_peak(), now[i].unmapped_peak());
    }
  }
}

void FoldRecorder::Log(const format::Fold& fold) {
  if (recorder_.log_.is_open()) recorder_.log_.AppendFold(fold);
}

uint32_t FoldRecorder::Begin(format::Fold fold) {
  fold.id = folds_.size() + 1;
  if (fold.name.empty()) fold.name = "fold " + std::to_string(folds_.size());
  recorder_.log_.AppendFold(fold);
  return folds_.emplace_back(std::move(fold)).id;
}

void FoldRecorder::End(format::Fold& fold, uint64_t end_block, const Surroundings& surroundings) {
  UpdateOpenFolds();
  fold.end_time = recorder_.tables_.clock.Now();
  fold.end_block = end_block;
  fold.snapshot = FileName("fold", fold.id - 1);
  fold.retries = retries_;
  recorder_.tables_.blocks.EndGeneration(end_block, fold.usage);
  for (format::Usage& usage : fold.usage) {
    const auto free = surroundings.free.find(usage.device);
    if (free != surroundings.free.end())
      usage.capacity = free->second + recorder_.tables_.blocks.FootprintOn(usage.device);
  }
}

std::vector<format::Fold> FoldRecorder::Folds() {
  const Recorder::Lock lock(recorder_);
  return folds_;
}

uint64_t FoldRecorder::FirstBlockOfFolds() {
  const Recorder::Lock lock(recorder_);
  return folds_.empty() ? 0 : folds_.front().first_block;
}

FoldRecorder::Progress FoldRecorder::ProgressSoFar() {
  const Recorder::Lock lock(recorder_);
  return {recorder_.tables_.next_block, folds_.size()};
}

void FoldRecorder::CountRetry() {
  const Recorder::Lock lock(recorder_);
  ++retries_;
}

uint32_t FoldRecorder::BeginFold(const std::string& name) {
  const Recorder::Lock lock(recorder_);
  UpdateOpenFolds();
  return Begin({.name = name,
                .begin_time = recorder_.tables_.clock.Now(),
                .first_block = recorder_.tables_.next_block});
}

uint32_t FoldRecorder::BeginWholeRunFold() {
  const Recorder::Lock lock(recorder_);
  return Begin({.name = "whole run", .first_block = 1, .is_whole_run = true});
}

void FoldRecorder::LogEndOfFold(const format::Snapshot& snapshot) {
  const Recorder::Lock lock(recorder_);
  if (snapshot.info.fold == 0 || !recorder_.log_.is_open()) return;
  for (const format::Card& card : snapshot.cards) recorder_.log_.AppendCard(card);
  recorder_.log_.AppendFold(folds_[snapshot.info.fold - 1]);
}

void FoldRecorder::BeginFoundFold(format::Fold fold) {
  const Recorder::Lock lock(recorder_);
  Begin(std::move(fold));
}

format::Fold FoldRecorder::EndFoundFold(format::EndReason reason, std::optional<uint64_t> end_block,
                                        bool has_snapshot, const Surroundings& surroundings) {
  const Recorder::Lock lock(recorder_);
  BlockTable& blocks = recorder_.tables_.blocks;
  format::Fold& fold = folds_.at(folds_.size() - 1);
  format::Fold* previous = folds_.size() > 1 ? &folds_.end()[-2] : nullptr;
  const uint64_t end = std::max(end_block.value_or(recorder_.tables_.next_block), fold.first_block);
  std::map<format::Device, uint64_t> own, late;
  for (const format::Block& block :
       blocks.BlocksSince(previous != nullptr ? previous->end_block : fold.first_block))
    (block.id < end ? own : late)[block.device] += block.size;
  End(fold, end, surroundings);
  for (const auto& [device, bytes] : late) blocks.CountAsYoung(device, bytes);

  fold.end_reason = reason;
  fold.is_provisional = true;
  if (!has_snapshot) fold.snapshot.clear();
  std::map<format::Device, uint64_t> older;
  for (format::Usage& usage : fold.usage) {
    usage.own_live = own[usage.device];
    usage.live -= std::min(usage.live, usage.own_live + late[usage.device]);
    older[usage.device] = usage.live;
  }
  if (previous != nullptr) {
    for (format::Usage& usage : previous->usage) usage.live = older[usage.device];
    previous->is_provisional = false;
    Log(*previous);
  }
  if (!has_snapshot) Log(fold);
  return fold;
}

void FoldRecorder::WithdrawFoundFolds() {
  const Recorder::Lock lock(recorder_);
  folds_.clear();
  first_open_ = 0;
  recorder_.tables_.blocks.ForgetGenerations();
  // An open fold 1 withdraws the log's records, and whatever comes next takes its place.
  Log({.id = 1, .first_block = 1, .is_whole_run = true});
}

FoldRecorder::Sites FoldRecorder::SitesOfFirstStacks(uint32_t count) {
  const Recorder::Lock lock(recorder_);
  Sites sites;
  for (uint32_t id = 1; id <= count; ++id) sites.insert(recorder_.tables_.stacks.SiteOf(id));
  return sites;
}

uint64_t FoldRecorder::FirstBlockFrom(const Sites& sites, uint64_t begin, uint64_t end,
                                      Sites* used) {
  const Recorder::Lock lock(recorder_);
  uint64_t first = end;
  for (const format::Block& block : recorder_.tables_.blocks.BlocksSince(begin)) {
    const uint32_t site = recorder_.tables_.stacks.SiteOf(block.stack);
    if (block.id >= end || !sites.contains(site)) continue;
    first = std::min(first, block.id);
    if (used != nullptr) used->insert(site);
  }
  return first;
}

std::map<std::pair<format::Device, uint32_t>, std::vector<uint64_t>>
FoldRecorder::SurvivorsBySite() {
  const Recorder::Lock lock(recorder_);
  std::map<std::pair<format::Device, uint32_t>, std::vector<uint64_t>> sites;
  if (folds_.empty()) return sites;
  const auto earlier = std::span(folds_).first(folds_.size() - 1);
  for (const format::Block& block : recorder_.tables_.blocks.BlocksSince(folds_[0].first_block)) {
    const auto fold = std::ranges::upper_bound(earlier, block.id, {}, &format::Fold::end_block);
    if (fold == earlier.end()) continue;
    auto& levels = sites[{block.device, recorder_.tables_.stacks.SiteOf(block.stack)}];
    levels.resize(earlier.size());
    levels[fold - earlier.begin()] += block.size;
  }
  for (auto& [site, levels] : sites) std::partial_sum(levels.begin(), levels.end(), levels.begin());
  return sites;
}

}  // namespace vramtrace::recorder
