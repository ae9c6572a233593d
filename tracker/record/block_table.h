// The live blocks and their totals. Not thread-safe.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "tracker/base/word_map.h"
#include "tracker/format/snapshot.h"

namespace vramtrace::record {

// A segment shares its address with its first tensor, so each level has its own addresses.
enum class Level { kTensor, kDriver };

class BlockTable {
 public:
  // Returns the block that was at that address, whose free must have been missed.
  std::optional<format::Block> Add(const format::Block& block);
  std::optional<format::Block> Remove(Level level, uintptr_t address);

  // Marks as segments the driver's blocks that `tensor` lies in, and returns those newly marked.
  std::vector<format::Block> MarkSegments(const format::Block& tensor);

  bool HasTensor(uintptr_t address) { return tensors_.Find(address) != nullptr; }

  // The driver's block that contains `address`, or null.
  const format::Block* DriverBlockAround(uintptr_t address) const;

  // The owner's record for the block that starts at `address`, or null if there is no such block.
  format::Owner* OwnerAt(uintptr_t address);

  uint64_t owners_freed() const { return owners_freed_; }

  void SetAllocatorTotal(format::Device device, uint64_t allocated);

  // Each device's live bytes, and its peak since the last call.
  std::vector<format::Usage> TakeUsage();

  // What the device has lost to blocks: the driver's, as it rounds them, or the CPU's tensors.
  uint64_t FootprintOn(format::Device device) const;
  uint64_t SegmentBytesOn(format::Device device) const;
  std::vector<format::Device> Devices() const;

  // Fills in how the blocks since the last call overlapped with the older ones, and starts anew.
  void EndGeneration(uint64_t end_block, std::vector<format::Usage>& usages);

  // For blocks that were live at EndGeneration, and belong to the new one.
  void CountAsYoung(format::Device device, uint64_t bytes) { StateOf(device).young += bytes; }
  void ForgetGenerations();

  uint64_t LiveBytes() const;  // On all devices.
  const format::Block* TensorAt(uintptr_t address) { return tensors_.Find(address); }
  std::vector<format::Block> BlocksSince(uint64_t id) const;  // In no order, and no segments.

  // Bytes taken from the driver or as CPU tensors. Pools keep theirs after a free, so
  // stream-ordered blocks are left out.
  uint64_t FootprintOutsidePools() const;

  void Export(format::Snapshot& snapshot) const;

 private:
  struct DeviceState {
    format::Usage usage;
    std::optional<uint64_t> allocator_total;
    uint64_t footprint = 0;
    uint64_t young = 0;  // Live bytes of this generation.
    uint64_t young_peak = 0;
    uint64_t overlap = 0;
  };
  DeviceState& StateOf(format::Device device);
  void NoteMostCarvedSegment(format::Usage& usage) const;

  WordMap<format::Block> tensors_;
  std::map<uintptr_t, format::Block> driver_;
  std::unordered_map<uint64_t, format::Owner> owners_;  // By block id.
  uint64_t last_owned_ = 0;  // Later blocks, as most that are freed are, need no lookup.
  uint64_t owners_freed_ = 0;
  std::vector<DeviceState> devices_;
  uint64_t first_young_ = 0;
};

}  // namespace vramtrace::record
