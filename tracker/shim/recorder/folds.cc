// The recorder's list of folds, and what each one used.
#include <algorithm>
#include <span>

#include "tracker/shim/recorder/process_folder.h"
#include "tracker/shim/recorder/recorder.h"

namespace vramtrace::recorder {

// Folds on different threads may overlap, so each boundary hands the peak so far to all open ones.
void Recorder::UpdateOpenFolds() {
  const std::vector<format::Usage> now = blocks_.TakeUsage();
  while (ended_folds_ < folds_.size() && folds_[ended_folds_].end_block != 0) ++ended_folds_;
  for (format::Fold& fold : std::span(folds_).subspan(ended_folds_)) {
    if (fold.end_block != 0) continue;
    fold.usage.resize(now.size());
    for (size_t i = 0; i < now.size(); ++i) {
      fold.usage[i] = {now[i].device, now[i].live, std::max(fold.usage[i].peak, now[i].peak)};
    }
  }
}

uint32_t Recorder::Begin(format::Fold fold) {
  fold.id = folds_.size() + 1;
  if (fold.name.empty()) fold.name = "fold " + std::to_string(folds_.size());
  LogFold(fold);
  return folds_.emplace_back(std::move(fold)).id;
}

void Recorder::End(format::Fold& fold, uint64_t end_block, const Surroundings& surroundings) {
  UpdateOpenFolds();
  fold.end_time = clock_.Now();
  fold.end_block = end_block;
  fold.snapshot = FileName("fold", fold.id - 1);
  fold.retries = retries_;
  blocks_.EndGeneration(end_block, fold.usage);
  for (format::Usage& usage : fold.usage) {
    const auto free = surroundings.free.find(usage.device);
    if (free != surroundings.free.end())
      usage.capacity = free->second + blocks_.FootprintOn(usage.device);
  }
}

uint32_t Recorder::BeginFold(const std::string& name) {
  const Turn turn(*this);
  UpdateOpenFolds();
  return Begin({.name = name, .begin_time = clock_.Now(), .first_block = next_block_});
}

uint32_t Recorder::BeginWholeRunFold() {
  const Turn turn(*this);
  return Begin({.name = "whole run", .first_block = 1, .is_whole_run = true});
}

std::vector<format::Fold> Recorder::Folds() {
  const Turn turn(*this);
  return folds_;
}

uint64_t Recorder::FirstBlockOfFolds() {
  const Turn turn(*this);
  return folds_.empty() ? 0 : folds_.front().first_block;
}

}  // namespace vramtrace::recorder
