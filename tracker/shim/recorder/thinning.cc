// Keeps the log within its limit. As it fills, it is written anew with all that still holds: the
// stacks, the folds, the live blocks, and samples in place of the events. So is a log that someone
// has truncated or removed.
#include <algorithm>

#include "tracker/shim/recorder/recorder.h"

namespace vramtrace::recorder {
namespace {

constexpr char kLogWasLost[] =
    "The event log was truncated or removed while the program ran, and was written anew. Live "
    "blocks, peaks and folds are whole, and the events before that have given way to samples.";

}  // namespace

void Recorder::RewriteLog() {
  std::string first;
  format::Encode(process_, first);
  format::Encode(
      format::Thinned{timeline_.samples().back().time, next_block_, oom_count_, oom_retries_},
      first);
  auto fresh = std::make_unique<EventLog>(log_->path() + ".new", first, max_log_bytes_);
  const auto append = [&](const auto& record) { fresh->Append(record); };
  stacks_.ForEachRecord(append);
  std::for_each(notes_.begin(), notes_.end(), append);
  std::for_each(timeline_.samples().begin(), timeline_.samples().end(), append);
  std::for_each(logged_folds_.begin(), logged_folds_.end(), append);
  for (const auto& [id, oom] : logged_ooms_) append(oom);
  for (const auto& [device, card] : logged_cards_) append(card);
  blocks_.ForEachRecord(append);
  fresh->Replace(*log_);
  log_ = std::move(fresh);
  thinned_bytes_ = log_->size();
}

void Recorder::RewriteIfLost() {
  if (!log_ || !log_->IsLost()) return;
  if (std::ranges::find(notes_, kLogWasLost, &format::Note::text) == notes_.end())
    notes_.push_back({kLogWasLost});
  timeline_.Add({clock_.Now(), blocks_.TakeSample()});
  RewriteLog();
}

void Recorder::MakeRoom(size_t bytes) {
  RewriteIfLost();
  timeline_.Add({clock_.Now(), blocks_.TakeSample()});
  // What must be kept may itself be over the limit, and is then not rewritten for every few events.
  if (log_->FileBytesAfterGrowing(bytes) > max_log_bytes_ && log_->size() >= 2 * thinned_bytes_)
    RewriteLog();
  if (!log_->HasRoomFor(bytes)) log_->Grow(bytes);
}

void Recorder::LogFold(const format::Fold& fold) {
  if (fold.id == 1 && fold.end_block == 0) logged_folds_.clear();
  logged_folds_.resize(std::max<size_t>(logged_folds_.size(), fold.id));
  logged_folds_[fold.id - 1] = fold;
  RewriteIfLost();  // A quiet program may take hours to fill a window.
  Log(fold);
}

void Recorder::LogOom(const format::Oom& oom) {
  // More than have a file: the first few, and the latest.
  constexpr size_t kFirstKept = 4;
  constexpr size_t kMostKept = 32;
  Log(oom);
  if (oom.snapshot.empty()) return;
  logged_ooms_[oom.id] = oom;
  if (logged_ooms_.size() > kMostKept)
    logged_ooms_.erase(std::next(logged_ooms_.begin(), kFirstKept));
}

}  // namespace vramtrace::recorder
