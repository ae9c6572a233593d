#include "tracker/shim/recorder/fold_recorder.h"

#include <algorithm>
#include <span>

#include "tracker/shim/recorder/process_folder.h"

namespace vramtrace::recorder {

// Folds on different threads may overlap, so each boundary hands the peak so far to all open ones.
void FoldRecorder::UpdateOpenFolds() {
  const std::vector<format::Usage> now = recorder_.tables_.blocks.TakeUsage();
  while (first_open_ < folds_.size() && folds_[first_open_].end_block != 0) ++first_open_;
  for (format::Fold& fold : std::span(folds_).subspan(first_open_)) {
    if (fold.end_block != 0) continue;
    fold.usage.resize(now.size());
    for (size_t i = 0; i < now.size(); ++i) {
      fold.usage[i] = {now[i].device, now[i].live, std::max(fold.usage[i].peak, now[i].peak)};
    }
  }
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

format::Fold FoldRecorder::EndFoundFold(std::optional<uint64_t> end_block,
                                        const Surroundings& surroundings,
                                        std::map<format::Device, uint64_t>& late) {
  const Recorder::Lock lock(recorder_);
  format::Fold& fold = folds_.at(folds_.size() - 1);
  const uint64_t end = std::max(end_block.value_or(recorder_.tables_.next_block), fold.first_block);
  if (end < recorder_.tables_.next_block) {
    for (const format::Block& block : recorder_.tables_.blocks.BlocksSince(end))
      late[block.device] += block.size;
  }
  End(fold, end, surroundings);
  for (const auto& [device, bytes] : late) recorder_.tables_.blocks.CountAsYoung(device, bytes);
  return fold;
}

void FoldRecorder::ReviseFoundFold(const format::Fold& fold, bool is_logged) {
  const Recorder::Lock lock(recorder_);
  folds_.at(fold.id - 1) = fold;
  if (is_logged && recorder_.log_.is_open()) recorder_.log_.AppendFold(fold);
}

void FoldRecorder::WithdrawFoundFolds() {
  const Recorder::Lock lock(recorder_);
  folds_.clear();
  first_open_ = 0;
  recorder_.tables_.blocks.ForgetGenerations();
  // An open fold 1 withdraws the log's records, and whatever comes next takes its place.
  if (recorder_.log_.is_open())
    recorder_.log_.AppendFold(format::Fold{.id = 1, .first_block = 1, .is_whole_run = true});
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

}  // namespace vramtrace::recorder
