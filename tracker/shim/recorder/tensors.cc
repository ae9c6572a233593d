// The path that every tensor takes. Between two allocations the program's own code has filled the
// processor's caches, so the usual case is one short, straight run of instructions.
#include "tracker/shim/recorder/recorder.h"

namespace vramtrace::recorder {
namespace {

using format::Block;

// For how many more events this thread uses the backlog, having found the lock taken.
constexpr uint32_t kCrowdedEvents = 8 * Backlog::kLaneEvents;
constinit thread_local uint32_t crowded_events = 0;

bool TryAlone(Mutex& mutex) ABSL_EXCLUSIVE_TRYLOCK_FUNCTION(true, mutex) {
  return crowded_events == 0 && mutex.TryLock();
}

void CountCrowdedEvent() {
  crowded_events = crowded_events == 0 ? kCrowdedEvents : crowded_events - 1;
}

void LockInCrowd(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) {
  if (mutex.TryLock()) return;
  crowded_events = kCrowdedEvents;
  mutex.Lock();
}

}  // namespace

void Recorder::LogFree(uint64_t block, uint64_t bytes) {
  if (HasRoomForEvent() || Prepare(EventLog::kMostEventBytes)) [[likely]]
    log_->AppendFree(block, clock_.OfBlock(bytes));
}

bool Recorder::AddQuickly(const Block& tensor, uint64_t allocator_total) {
  if (!HasRoomForEvent() || !blocks_.AddTensor(tensor, allocator_total)) [[unlikely]]
    return false;
  ++next_block_;
  log_->AppendTensor(tensor);
  return true;
}

uint32_t Recorder::AddTensorLocked(uintptr_t address, uint64_t size, format::Device device,
                                   uint64_t hash, uint64_t allocator_total) {
  const Block tensor{next_block_, address, size, clock_.OfBlock(size), device, stacks_.Find(hash)};
  if (tensor.stack != 0 && tensor.id != 1 && !(made_driver_block_ && device >= 0) &&
      AddQuickly(tensor, allocator_total)) [[likely]] {
    return tensor.stack;
  }
  const uint32_t stack = AddSlowly({.address = address, .size = size, .device = device}, hash);
  blocks_.SetAllocatorTotal(device, allocator_total);
  return stack;
}

void Recorder::RemoveTensorLocked(uintptr_t address, uint64_t allocator_total) {
  const auto [id, size] = blocks_.RemoveTensor(address, allocator_total);
  if (id != 0) LogFree(id, size);
}

[[gnu::flatten, gnu::noinline]] void Recorder::CatchUp(uint64_t lanes) {
  backlog_.Drain(lanes, [&](const Backlog::Event& event) ABSL_NO_THREAD_SAFETY_ANALYSIS {
    if (event.stack == 0) return RemoveTensorLocked(event.address, kNoTotal);
    const Block tensor{next_block_,  event.address, event.size, clock_.OfBlock(event.size),
                       format::kCpu, event.stack};
    if (AddQuickly(tensor, kNoTotal)) return;
    ++next_block_;
    Insert(tensor);
  });
}

[[gnu::noinline]] void Recorder::AddInCrowd(uintptr_t address, uint64_t size, uint64_t hash) {
  CountCrowdedEvent();
  if (backlog_.DeferAdd(address, size, hash)) return;
  LockInCrowd(mutex_);
  const MutexLock lock(mutex_, std::adopt_lock);
  CatchUp(Backlog::LaneOf(address));
  const uint32_t stack = AddTensorLocked(address, size, format::kCpu, hash, kNoTotal);
  if (size <= Backlog::kLargestTensor) backlog_.Learn(address, hash, stack);
}

[[gnu::noinline]] void Recorder::RemoveInCrowd(uintptr_t address) {
  CountCrowdedEvent();
  if (backlog_.DeferRemove(address)) return;
  LockInCrowd(mutex_);
  const MutexLock lock(mutex_, std::adopt_lock);
  CatchUp(Backlog::LaneOf(address));
  RemoveTensorLocked(address, kNoTotal);
}

[[gnu::flatten, gnu::hot]] void Recorder::AddTensor(uintptr_t address, uint64_t size,
                                                    format::Device device,
                                                    uint64_t allocator_total) {
  const uint64_t hash = stack::Hash();
  if (!TryAlone(mutex_)) [[unlikely]] {
    if (device == format::kCpu) return AddInCrowd(address, size, hash);
    mutex_.Lock();
  }
  const MutexLock lock(mutex_, std::adopt_lock);
  CatchUpIfBehind();
  AddTensorLocked(address, size, device, hash, allocator_total);
}

[[gnu::flatten, gnu::hot]] void Recorder::RemoveTensor(uintptr_t address,
                                                       uint64_t allocator_total) {
  if (!TryAlone(mutex_)) [[unlikely]] {
    if (allocator_total == kNoTotal) return RemoveInCrowd(address);
    mutex_.Lock();
  }
  const MutexLock lock(mutex_, std::adopt_lock);
  CatchUpIfBehind();
  RemoveTensorLocked(address, allocator_total);
}

}  // namespace vramtrace::recorder
