// Where small CPU tensors wait while several threads want the recorder at once, so that each takes
// its lock for many events rather than for one. An address always goes to the same lane, so its
// events keep their order. malloc gives each thread its own addresses, and so mostly its own lane.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <span>
#include <utility>

#include "tracker/shim/arch/cpu.h"
#include "tracker/shim/runtime/mutex.h"
#include "tracker/shim/runtime/word_map.h"

namespace vramtrace::recorder {

// Hold the recorder's lock for every function except DeferAdd and DeferRemove.
class Backlog {
 public:
  // Deferred events are lost if the process is killed, so only a few, and small ones, are deferred.
  static constexpr uint64_t kLargestTensor = 64 << 10;
  static constexpr size_t kLaneEvents = 128;

  struct Event {
    uintptr_t address;
    uint32_t size;
    uint32_t stack;  // 0 for a free.
  };

  Backlog() = default;
  Backlog(const Backlog&) = delete;
  Backlog& operator=(const Backlog&) = delete;
  ~Backlog() { delete lanes_.load(); }

  // Each returns false if the event must be recorded at once, after its lane's.
  bool DeferAdd(uintptr_t address, uint64_t size, uint64_t stack_hash);
  bool DeferRemove(uintptr_t address);

  // Lets the lane of `address` defer tensors from this stack.
  void Learn(uintptr_t address, uint64_t stack_hash, uint32_t stack);
  void ForgetStacks();

  // For a copy of the process, where a thread that is gone may hold a lane.
  void ForgetLocks() ABSL_NO_THREAD_SAFETY_ANALYSIS;

  // A set of lanes is a bit mask.
  static uint64_t LaneOf(uintptr_t address) { return uint64_t{1} << IndexOf(address); }
  uint64_t waiting() const { return waiting_.load(std::memory_order_relaxed); }

  template <class Apply>
  void Drain(uint64_t lanes, const Apply& apply) {
    for (lanes &= waiting(); lanes != 0; lanes &= lanes - 1) {
      const int index = std::countr_zero(lanes);
      Lane& lane = (*lanes_.load(std::memory_order_relaxed))[index];
      const MutexLock lock(lane.mutex);
      waiting_.fetch_and(~(uint64_t{1} << index), std::memory_order_relaxed);
      for (const Event& event : std::span(lane.events.data(), std::exchange(lane.count, 0)))
        apply(event);
    }
  }

 private:
  static constexpr size_t kLanes = 61;  // The largest prime that fits a 64-bit mask.

  struct Lane {
    Mutex mutex;
    size_t count = 0;
    WordMap<uint32_t> stacks;
    // Addresses of recent small tensors, since a free does not give its size.
    std::array<uintptr_t, 61> small = {};
    std::array<Event, kLaneEvents> events;

    uintptr_t& SlotOf(uintptr_t address) { return small[address / 64 % small.size()]; }
  };
  using Lanes = std::array<Lane, kLanes>;

  // glibc's arenas are 64 MiB each.
  static size_t IndexOf(uintptr_t address) { return (address >> 26) % kLanes; }
  void Push(Lane& lane, const Event& event);

  std::atomic<uint64_t> waiting_ = 0;
  [[maybe_unused]] std::array<char, arch::kCacheLineBytes> padding_;
  std::atomic<Lanes*> lanes_ = nullptr;  // Every thread reads it, so it has a cache line to itself.
  [[maybe_unused]] std::array<char, arch::kCacheLineBytes> more_padding_;
};

}  // namespace vramtrace::recorder
