#include "tracker/record/recorder.h"

#include <algorithm>
#include <cstdio>
#include <span>
#include <system_error>

#include "tracker/base/settings.h"
#include "tracker/record/process_folder.h"

namespace vramtrace::record {
namespace {

using format::Block;

// The caching allocator reports a tensor on the thread that has just made its segment.
constinit thread_local bool made_driver_block = false;

std::string FileName(const char* stem, uint32_t number) {
  char name[40];
  std::snprintf(name, sizeof name, "%s-%04u.vrt", stem, number);
  return name;
}

size_t DepthOf(const format::Owner& owner) {
  return std::count(owner.name.begin(), owner.name.end(), '.');
}

}  // namespace

bool Recorder::Open() {
  if (log_ == nullptr && !is_closed_) {
    process_ = DescribeProcess();
    folder_ = MakeProcessFolder(GetSettings().output, process_);
    max_log_bytes_ = GetSettings().max_log_bytes;
    std::string first;
    format::Encode(process_, first);
    log_ = std::make_unique<EventLog>(folder_ + "/" + format::kLogFile, first, max_log_bytes_);
  }
  return log_ != nullptr;
}

[[gnu::noinline]] bool Recorder::Prepare(size_t bytes) {
  if (!Open()) return false;
  if (!log_->HasRoomFor(bytes)) MakeRoom(bytes);
  return true;
}

void Recorder::LogEncoded(const std::string& record) {
  if (Prepare(record.size())) log_->AppendEncoded(record);
}

void Recorder::LogBlock(const Block& block) {
  if (!Prepare(EventLog::kMostEventBytes)) return;
  std::apply([&](auto... field) { log_->AppendEvent(Block::kTag, field...); }, block.Fields());
}

void Recorder::LogFree(uint64_t block) {
  if (HasRoomForEvent() || Prepare(EventLog::kMostEventBytes))
    log_->AppendEvent(format::Free::kTag, block, clock_.Roughly());
}

void Recorder::FlushStackRecords() {
  Open();
  for (const std::string& record : stacks_.TakeNewRecords()) LogEncoded(record);
}

[[gnu::noinline]] uint32_t Recorder::StackId(uint64_t hash) {
  if (const uint32_t known = stacks_.Find(hash)) [[likely]] {
    return known;
  }
  const stack::DescribedStack described = [&]() ABSL_NO_THREAD_SAFETY_ANALYSIS {
    const MutexUnlock unlock(mutex_);
    return stack::Describe();
  }();
  const uint32_t id = stacks_.Intern(hash, described);
  FlushStackRecords();
  return id;
}

uint32_t Recorder::CurrentStack() {
  const uint64_t hash = stack::Hash();
  const MutexLock lock(mutex_);
  return StackId(hash);
}

void Recorder::Insert(const Block& block) {
  if (const std::optional<Block> replaced = blocks_.Add(block)) LogFree(replaced->id);
  LogBlock(block);
}

[[gnu::noinline]] void Recorder::AddSlowly(Block block, uint64_t hash) {
  block.stack = StackId(hash);
  block.id = next_block_++;
  block.time = clock_.Roughly();
  if (block.kind != format::BlockKind::kTensor) {
    made_driver_block = true;
  } else if (made_driver_block && block.device >= 0) {
    made_driver_block = false;
    for (const Block& segment : blocks_.MarkSegments(block)) LogBlock(segment);
  }
  Insert(block);
  if (block.id == 1) AnnounceFirstRecord();
}

void Recorder::Add(Block block) {
  const uint64_t hash = stack::Hash();
  const MutexLock lock(mutex_);
  AddSlowly(block, hash);
}

// Between two allocations the program's own code has filled the processor's caches, so the usual
// case is one straight run of instructions.
[[gnu::flatten, gnu::hot]] void Recorder::AddTensor(uintptr_t address, uint64_t size,
                                                    format::Device device,
                                                    std::optional<uint64_t> allocator_total) {
  const uint64_t hash = stack::Hash();
  const MutexLock lock(mutex_);
  const Block block{next_block_, address, size, clock_.Roughly(), device, stacks_.Find(hash)};
  if (block.stack != 0 && block.id != 1 && !(made_driver_block && device >= 0) &&
      HasRoomForEvent() && blocks_.AddTensor(block, allocator_total)) [[likely]] {
    ++next_block_;
    log_->AppendEvent(Block::kTag, block.id, address, size, block.time, device, block.stack);
    return;
  }
  AddSlowly(block, hash);
  if (allocator_total) blocks_.SetAllocatorTotal(device, *allocator_total);
}

[[gnu::flatten, gnu::hot]] void Recorder::RemoveTensor(uintptr_t address,
                                                       std::optional<uint64_t> allocator_total) {
  const MutexLock lock(mutex_);
  if (const std::optional<Block> block = blocks_.RemoveTensor(address, allocator_total))
    LogFree(block->id);
}

void Recorder::AnnounceFirstRecord() {
  has_recorded = true;
  const MutexUnlock unlock(mutex_);
  if (on_first_record != nullptr) on_first_record();
}

std::optional<Block> Recorder::Remove(Level level, uintptr_t address) {
  const MutexLock lock(mutex_);
  const std::optional<Block> block = blocks_.Remove(level, address);
  if (block) LogFree(block->id);
  return block;
}

void Recorder::Restore(const Block& block) {
  const MutexLock lock(mutex_);
  made_driver_block = true;
  Insert(block);
}

void Recorder::Adopt(Block block) {
  const MutexLock lock(mutex_);
  block.time = clock_.Now();
  if (block.kind == format::BlockKind::kTensor && blocks_.TensorAt(block.address)) return;
  block.id = next_block_++;
  Insert(block);
  if (block.id == 1) AnnounceFirstRecord();
}

std::vector<Block> Recorder::LiveBlocks() {
  format::Snapshot now;
  const MutexLock lock(mutex_);
  blocks_.Export(now);
  return std::move(now.blocks);
}

std::optional<Block> Recorder::DriverBlockAround(uintptr_t address) {
  const MutexLock lock(mutex_);
  const Block* block = blocks_.DriverBlockAround(address);
  return block != nullptr ? std::optional(*block) : std::nullopt;
}

void Recorder::SetOwner(uintptr_t address, const format::Owner& owner) {
  const MutexLock lock(mutex_);
  format::Owner* known = blocks_.OwnerAt(address);
  if (known == nullptr || (!known->model.empty() && DepthOf(*known) >= DepthOf(owner))) return;
  known->model = owner.model;
  known->name = owner.name;
  known->role = owner.role;
  known->is_mangled = owner.is_mangled;
  Log(*known);
}

uint64_t Recorder::OwnersFreed() {
  const MutexLock lock(mutex_);
  return blocks_.owners_freed();
}

bool Recorder::SetGivenName(uintptr_t address, const std::string& name) {
  const MutexLock lock(mutex_);
  format::Owner* known = blocks_.OwnerAt(address);
  if (known == nullptr) return false;
  known->given_name = name;
  Log(*known);
  return true;
}

void Recorder::AddNote(const std::string& text) {
  const MutexLock lock(mutex_);
  AddNoteLocked(text);
}

void Recorder::AddNoteLocked(const std::string& text) {
  if (std::any_of(notes_.begin(), notes_.end(), [&](auto& note) { return note.text == text; })) {
    return;
  }
  Log(format::Note{text});
  notes_.push_back({text});
}

void Recorder::AddOom(format::Oom& oom, bool has_snapshot) {
  const MutexLock lock(mutex_);
  if (has_snapshot) oom.snapshot = FileName("oom", oom_count_);
  oom.id = oom_count_ + 1;
  oom.time = clock_.Now();
  oom.end_block = next_block_;
  LogOom(oom);
  ++oom_count_;  // Only now, or a thinning on the way would count it as dropped.
}

void Recorder::MarkRetry(format::Oom oom) {
  const MutexLock lock(mutex_);
  oom.is_retry = true;
  LogOom(oom);
  ++oom_retries_;
}

void Recorder::CountRetry() {
  const MutexLock lock(mutex_);
  ++retries_;
}

Recorder::Progress Recorder::ProgressSoFar() {
  const MutexLock lock(mutex_);
  return {next_block_, folds_.size()};
}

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
  const MutexLock lock(mutex_);
  UpdateOpenFolds();
  return Begin({.name = name, .begin_time = clock_.Now(), .first_block = next_block_});
}

uint32_t Recorder::BeginWholeRunFold() {
  const MutexLock lock(mutex_);
  return Begin({.name = "whole run", .first_block = 1, .is_whole_run = true});
}

std::vector<format::Fold> Recorder::Folds() {
  const MutexLock lock(mutex_);
  return folds_;
}

uint64_t Recorder::FirstBlockOfFolds() {
  const MutexLock lock(mutex_);
  return folds_.empty() ? 0 : folds_.front().first_block;
}

format::Snapshot Recorder::Export(uint32_t ending_fold, const Surroundings& surroundings,
                                  size_t skipped_folds) {
  format::Snapshot snapshot{.cards = surroundings.cards, .ooms = surroundings.ooms};
  const MutexLock lock(mutex_);
  Open();
  snapshot.process = process_;
  snapshot.info = {.time = clock_.Now(), .end_block = next_block_, .fold = ending_fold};
  if (ending_fold != 0) {
    format::Fold& fold = folds_.at(ending_fold - 1);
    End(fold, next_block_, surroundings);
    snapshot.info.time = fold.end_time;
    snapshot.info.name = fold.name;
  }
  snapshot.folds.assign(folds_.begin() + static_cast<std::ptrdiff_t>(skipped_folds), folds_.end());
  snapshot.notes = notes_;
  blocks_.Export(snapshot);
  stacks_.Export(snapshot);
  return snapshot;
}

void Recorder::Refresh(format::Snapshot& snapshot) {
  format::Snapshot now;
  {
    const MutexLock lock(mutex_);
    blocks_.Export(now);
  }
  const size_t freed = std::erase_if(snapshot.blocks, [&](const Block& block) {
    return !std::binary_search(now.blocks.begin(), now.blocks.end(), block,
                               [](const Block& a, const Block& b) { return a.id < b.id; });
  });
  if (freed != 0) snapshot.totals.clear();
  snapshot.owners = std::move(now.owners);
}

uint32_t Recorder::InternModule(const format::Module& module) {
  const MutexLock lock(mutex_);
  const uint32_t id = stacks_.InternModule(module);
  FlushStackRecords();
  return id;
}

std::string Recorder::Save(format::Snapshot& snapshot, const char* file,
                           const format::Basis* basis) {
  const uint32_t fold = snapshot.info.fold;
  std::string path;
  {
    const MutexLock lock(mutex_);
    stacks_.ExportModules(snapshot);
    path = folder_ + "/" +
           (file != nullptr          ? file
            : fold != 0              ? folds_[fold - 1].snapshot
            : !snapshot.ooms.empty() ? snapshot.ooms.front().snapshot
                                     : FileName("snapshot", snapshot_count_++));
  }
  if (const int error = format::WriteSnapshot(snapshot, basis, path)) {
    throw std::system_error(error, std::generic_category(), "cannot write " + path);
  }
  const MutexLock lock(mutex_);
  if (fold == 0 || !log_) return path;
  for (const format::Card& card : snapshot.cards) Log(logged_cards_[card.device] = card);
  LogFold(folds_[fold - 1]);
  return path;
}

uint64_t Recorder::FootprintOutsidePools() {
  const MutexLock lock(mutex_);
  return blocks_.FootprintOutsidePools();
}

uint64_t Recorder::FootprintOn(format::Device device) {
  const MutexLock lock(mutex_);
  return blocks_.FootprintOn(device);
}

uint64_t Recorder::SegmentBytesOn(format::Device device) {
  const MutexLock lock(mutex_);
  return blocks_.SegmentBytesOn(device);
}

std::vector<format::Device> Recorder::Devices() {
  const MutexLock lock(mutex_);
  return blocks_.Devices();
}

std::string Recorder::Folder() {
  const MutexLock lock(mutex_);
  return folder_;
}

void Recorder::Close() {
  const MutexLock lock(mutex_);
  if (log_) log_->Append(format::End{clock_.Now()});
  log_.reset();
  is_closed_ = true;
}

}  // namespace vramtrace::record
