#include "tracker/shim/recorder/backlog.h"

namespace vramtrace::recorder {

void Backlog::Push(Lane& lane, const Event& event) {
  if (lane.count == 0) waiting_.fetch_or(LaneOf(event.address), std::memory_order_relaxed);
  lane.events[lane.count++] = event;
}

bool Backlog::DeferAdd(uintptr_t address, uint64_t size, uint64_t stack_hash) {
  Lanes* lanes = lanes_.load(std::memory_order_acquire);
  if (lanes == nullptr || size > kLargestTensor) return false;
  Lane& lane = (*lanes)[IndexOf(address)];
  const MutexLock lock(lane.mutex);
  const uint32_t* stack = lane.stacks.Find(stack_hash);
  if (stack == nullptr || lane.count == kLaneEvents) return false;
  Push(lane, {address, static_cast<uint32_t>(size), *stack});
  lane.SlotOf(address) = address;
  return true;
}

bool Backlog::DeferRemove(uintptr_t address) {
  Lanes* lanes = lanes_.load(std::memory_order_acquire);
  if (lanes == nullptr) return false;
  Lane& lane = (*lanes)[IndexOf(address)];
  const MutexLock lock(lane.mutex);
  if (lane.SlotOf(address) != address) return false;
  lane.SlotOf(address) = 0;
  if (lane.count == kLaneEvents) return false;
  Push(lane, {address, 0, 0});
  return true;
}

void Backlog::Learn(uintptr_t address, uint64_t stack_hash, uint32_t stack) {
  // Just under the load at which a table of 4,096 slots would grow.
  constexpr size_t kMostStacks = 3000;
  if (lanes_.load(std::memory_order_relaxed) == nullptr)
    lanes_.store(new Lanes, std::memory_order_release);
  Lane& lane = (*lanes_.load(std::memory_order_relaxed))[IndexOf(address)];
  const MutexLock lock(lane.mutex);
  if (lane.stacks.size() == kMostStacks) lane.stacks = {};
  lane.stacks.Insert(stack_hash, stack);
}

void Backlog::ForgetLocks() {
  Lanes* lanes = lanes_.load(std::memory_order_relaxed);
  if (lanes == nullptr) return;
  for (Lane& lane : *lanes) lane.mutex.Unlock();
}

void Backlog::ForgetStacks() {
  Lanes* lanes = lanes_.load(std::memory_order_relaxed);
  if (lanes == nullptr) return;
  for (Lane& lane : *lanes) {
    const MutexLock lock(lane.mutex);
    lane.stacks = {};
  }
}

}  // namespace vramtrace::recorder
