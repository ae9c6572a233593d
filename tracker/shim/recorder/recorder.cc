#include "tracker/shim/recorder/recorder.h"

#include <unistd.h>

#include <algorithm>

#include "tracker/shim/recorder/crowds.h"
#include "tracker/shim/recorder/process_folder.h"
#include "tracker/shim/runtime/settings.h"

namespace vramtrace::recorder {
namespace {

using format::Block;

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
  if (stacks_.IsOutdatedBy(described)) backlog_.ForgetStacks();
  const uint32_t id = stacks_.Intern(hash, described);
  FlushStackRecords();
  return id;
}

uint32_t Recorder::CurrentStack() {
  const uint64_t hash = stack::Hash();
  const Turn turn(*this);
  return StackId(hash);
}

[[gnu::noinline]] void Recorder::Insert(const Block& block) {
  if (const std::optional<Block> replaced = blocks_.Add(block))
    LogFree(replaced->id, replaced->size);
  LogBlock(block);
}

[[gnu::noinline]] uint32_t Recorder::AddSlowly(Block block, uint64_t hash) {
  block.stack = StackId(hash);
  block.id = next_block_++;
  block.time = clock_.Now();
  if (block.kind != format::BlockKind::kTensor) {
    made_driver_block_ = true;
  } else if (made_driver_block_ && block.device >= 0) {
    made_driver_block_ = false;
    for (const Block& segment : blocks_.MarkSegments(block)) LogBlock(segment);
  }
  Insert(block);
  if (block.id == 1) AnnounceFirstRecord();
  return block.stack;
}

void Recorder::Add(Block block) {
  const uint64_t hash = stack::Hash();
  const Turn turn(*this);
  AddSlowly(block, hash);
}

void Recorder::AnnounceFirstRecord() {
  has_recorded = true;
  const MutexUnlock unlock(mutex_);
  if (on_first_record != nullptr) on_first_record();
}

std::optional<Block> Recorder::Remove(Level level, uintptr_t address) {
  const Turn turn(*this);
  const std::optional<Block> block = blocks_.Remove(level, address);
  if (block) LogFree(block->id, block->size);
  return block;
}

void Recorder::Restore(const Block& block) {
  const Turn turn(*this);
  made_driver_block_ = true;
  Insert(block);
}

void Recorder::Adopt(Block block) {
  const Turn turn(*this);
  block.time = clock_.Now();
  if (block.kind == format::BlockKind::kTensor && blocks_.TensorAt(block.address)) return;
  block.id = next_block_++;
  Insert(block);
  if (block.id == 1) AnnounceFirstRecord();
}

std::vector<Block> Recorder::LiveBlocks() {
  format::Snapshot now;
  const Turn turn(*this);
  ExportBlocks(blocks_, 0, now);
  return std::move(now.blocks);
}

std::optional<Block> Recorder::DriverBlockAround(uintptr_t address) {
  const Turn turn(*this);
  const Block* block = blocks_.DriverBlockAround(address);
  return block != nullptr ? std::optional(*block) : std::nullopt;
}

void Recorder::SetOwner(uintptr_t address, const format::Owner& owner) {
  const Turn turn(*this);
  format::Owner* known = blocks_.OwnerAt(address);
  if (known == nullptr || (!known->model.empty() && DepthOf(*known) >= DepthOf(owner))) return;
  known->model = owner.model;
  known->name = owner.name;
  known->role = owner.role;
  known->is_mangled = owner.is_mangled;
  Log(*known);
}

uint64_t Recorder::OwnersFreed() {
  const Turn turn(*this);
  return blocks_.owners_freed();
}

bool Recorder::SetGivenName(uintptr_t address, const std::string& name) {
  const Turn turn(*this);
  format::Owner* known = blocks_.OwnerAt(address);
  if (known == nullptr) return false;
  known->given_name = name;
  Log(*known);
  return true;
}

void Recorder::AddNote(const std::string& text) {
  const Turn turn(*this);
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
  const Turn turn(*this);
  if (has_snapshot) oom.snapshot = FileName("oom", oom_count_);
  oom.id = oom_count_ + 1;
  oom.time = clock_.Now();
  oom.end_block = next_block_;
  LogOom(oom);
  ++oom_count_;  // Only now, or a thinning on the way would count it as dropped.
}

void Recorder::MarkRetry(format::Oom oom) {
  const Turn turn(*this);
  oom.is_retry = true;
  LogOom(oom);
  ++oom_retries_;
}

void Recorder::CountRetry() {
  const Turn turn(*this);
  ++retries_;
}

Recorder::Progress Recorder::ProgressSoFar() {
  const Turn turn(*this);
  return {next_block_, folds_.size()};
}

size_t Recorder::TensorCount() {
  const Turn turn(*this);
  return blocks_.TensorCount();
}

uint64_t Recorder::FootprintOutsidePools() {
  const Turn turn(*this);
  return blocks_.FootprintOutsidePools();
}

uint64_t Recorder::FootprintOn(format::Device device) {
  const Turn turn(*this);
  return blocks_.FootprintOn(device);
}

uint64_t Recorder::SegmentBytesOn(format::Device device) {
  const Turn turn(*this);
  return blocks_.SegmentBytesOn(device);
}

std::vector<format::Device> Recorder::Devices() {
  const Turn turn(*this);
  return blocks_.Devices();
}

std::string Recorder::Folder() {
  const Turn turn(*this);
  return folder_;
}

void Recorder::Close() {
  const Turn turn(*this);
  RewriteIfLost();
  if (log_) log_->Append(format::End{clock_.Now()});
  log_.reset();
  is_closed_ = true;
}

bool Recorder::Abandon(std::string_view reason) {
  // The failure may be that the lock's holder will never let go.
  for (int milliseconds = 0; !mutex_.TryLock(); ++milliseconds) {
    if (milliseconds == 200) return false;
    usleep(1000);
  }
  const MutexLock lock(mutex_, std::adopt_lock);
  if (std::exchange(is_closed_, true)) return true;
  const bool has_log = log_ != nullptr && access(log_->path().c_str(), F_OK) == 0;
  if (log_ != nullptr) log_->AppendStopped(clock_.Now(), reason);
  log_.reset();
  return has_log;
}

}  // namespace vramtrace::recorder
