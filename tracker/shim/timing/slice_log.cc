#include "tracker/shim/timing/slice_log.h"

#include <unistd.h>

#include <utility>

#include "tracker/shim/recorder/process_folder.h"

namespace vramtrace::timing {
namespace {

using format::Slice;

// Bounds the size of a slice. Only its largest tallies are kept.
constexpr size_t kMostTallies = 48;
constexpr uint64_t kUsualFileBytes = 1 << 20;
// Slices on two sides of a fold's boundary, or of warm-up's, are joined only if far shorter.
constexpr Time kGrainPerUnlikeGrain = 32;

}  // namespace

void SliceLog::Open(const std::string& folder) { Rewrite(folder + "/" + format::kTimingFile); }

uint32_t SliceLog::Intern(uint64_t hash, const stack::DescribedStack& described) {
  const uint32_t id = stacks_.Intern(hash, described);
  for (const std::string& record : stacks_.TakeNewRecords()) {
    if (log_) log_->AppendEncoded(record);
  }
  return id;
}

void SliceLog::Add(Slice slice) {
  KeepLargestTallies(slice, kMostTallies);
  if (log_) log_->Append(slice);
  slices_.push_back(std::move(slice));
  if (log_ && log_->IsLost()) Rewrite(std::string(log_->path()));
  if (slices_.size() < kMostSlices) return;
  for (Join(); slices_.size() > kMostSlices * 3 / 4; Join()) grain_ *= 2;
  if (log_) Rewrite(std::string(log_->path()));
}

void SliceLog::AddNote(const std::string& text) {
  notes_.push_back({text});
  if (log_) log_->Append(notes_.back());
}

void SliceLog::Join() {
  std::vector<Slice> joined;
  for (Slice& slice : slices_) {
    Slice* last = joined.empty() ? nullptr : &joined.back();
    const bool is_alike = last != nullptr && !slice.is_cut && IsWarmUp(slice) == IsWarmUp(*last);
    if (last == nullptr || std::cmp_greater(slice.end - last->begin,
                                            is_alike ? grain_ : grain_ / kGrainPerUnlikeGrain)) {
      joined.push_back(std::move(slice));
      continue;
    }
    timing::Add(slice, 1, *last);
    last->end = slice.end;
    KeepLargestTallies(*last, kMostTallies);
  }
  slices_ = std::move(joined);
}

void SliceLog::Rewrite(const std::string& path) {
  std::string first;
  format::Encode(recorder::DescribeProcess(), first);
  auto fresh =
      std::make_unique<recorder::EventLog>(log_ ? path + ".new" : path, first, kUsualFileBytes);
  stacks_.ForEachRecord([&](const auto& record) { fresh->Append(record); });
  for (const format::Note& note : notes_) fresh->Append(note);
  for (const Slice& slice : slices_) fresh->Append(slice);
  if (log_) fresh->Replace(*log_);
  log_ = std::move(fresh);
}

void SliceLog::Close() {
  if (log_ && log_->IsLost()) Rewrite(std::string(log_->path()));
  if (log_) log_->Append(format::End{slices_.empty() ? 0 : slices_.back().end / kMicrosecond});
  log_.reset();
}

void SliceLog::Remove() {
  if (log_) unlink(log_->path().c_str());
  log_.reset();
}

}  // namespace vramtrace::timing
