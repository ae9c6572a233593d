#include "tracker/record/block_table.h"

#include <algorithm>

namespace vramtrace::record {
namespace {

using format::Block;

template <class Map>
std::optional<Block> Extract(Map& blocks, uintptr_t address) {
  const auto node = blocks.extract(address);
  return node ? std::optional(node.mapped()) : std::nullopt;
}

}  // namespace

BlockTable::DeviceState& BlockTable::StateOf(format::Device device) {
  for (DeviceState& state : devices_) {
    if (state.usage.device == device) return state;
  }
  return devices_.emplace_back(DeviceState{{.device = device}});
}

std::optional<Block> BlockTable::Add(const Block& block) {
  const Level level = block.kind == format::BlockKind::kTensor ? Level::kTensor : Level::kDriver;
  const auto insert = [&] {
    return level == Level::kTensor ? tensors_.try_emplace(block.address, block).second
                                   : driver_.try_emplace(block.address, block).second;
  };
  std::optional<Block> replaced;
  if (!insert()) {
    replaced = Remove(level, block.address);
    insert();
  }
  if (!block.is_segment) StateOf(block.device).usage.live += block.size;
  return replaced;
}

std::optional<Block> BlockTable::Remove(Level level, uintptr_t address) {
  const std::optional<Block> block =
      level == Level::kTensor ? Extract(tensors_, address) : Extract(driver_, address);
  if (!block || block->is_segment) return block;
  // Peaks are noted on the way down, by when a new segment has been told from a plain block.
  format::Usage& usage = StateOf(block->device).usage;
  usage.peak = std::max(usage.peak, usage.live);
  usage.live -= block->size;
  if (!owners_.empty()) owners_freed_ += owners_.erase(block->id);
  return block;
}

std::vector<Block> BlockTable::MarkSegments(const Block& tensor) {
  std::vector<Block> marked;
  const Block* first = DriverBlockAround(tensor.address);
  for (auto entry = driver_.lower_bound(first != nullptr ? first->address : tensor.address);
       entry != driver_.end() && entry->first < tensor.address + tensor.size; ++entry) {
    Block& block = entry->second;
    if (block.is_segment) continue;
    block.is_segment = true;
    StateOf(block.device).usage.live -= block.size;
    marked.push_back(block);
  }
  return marked;
}

const Block* BlockTable::DriverBlockAround(uintptr_t address) const {
  auto after = driver_.upper_bound(address);
  if (after == driver_.begin()) return nullptr;
  const Block& block = (--after)->second;
  return address - block.address < block.size ? &block : nullptr;
}

format::Owner* BlockTable::OwnerAt(uintptr_t address) {
  const auto tensor = tensors_.find(address);
  const Block* block = tensor != tensors_.end() ? &tensor->second : DriverBlockAround(address);
  if (block == nullptr || block->is_segment || block->address != address) return nullptr;
  return &owners_.try_emplace(block->id, format::Owner{block->id}).first->second;
}

void BlockTable::SetAllocatorTotal(format::Device device, uint64_t allocated) {
  StateOf(device).allocator_total = allocated;
}

std::vector<format::Usage> BlockTable::TakeUsage() {
  std::vector<format::Usage> usages;
  for (DeviceState& state : devices_) {
    format::Usage& usage = state.usage;
    usages.push_back({usage.device, usage.live, std::max(usage.peak, usage.live)});
    usage.peak = 0;
  }
  return usages;
}

uint64_t BlockTable::FootprintOutsidePools() const {
  uint64_t bytes = 0;
  for (const auto& [address, block] : tensors_) {
    if (block.device == format::kCpu) bytes += block.size;
  }
  for (const auto& [address, block] : driver_) {
    if (block.kind != format::BlockKind::kStreamOrdered) bytes += block.size;
  }
  return bytes;
}

void BlockTable::Export(format::Snapshot& snapshot) const {
  for (const auto& [address, block] : tensors_) snapshot.blocks.push_back(block);
  for (const auto& [address, block] : driver_) snapshot.blocks.push_back(block);
  for (const auto& [id, owner] : owners_) snapshot.owners.push_back(owner);
  for (const DeviceState& state : devices_) {
    if (state.allocator_total) {
      snapshot.totals.push_back({state.usage.device, *state.allocator_total});
    }
  }
  std::sort(snapshot.blocks.begin(), snapshot.blocks.end(),
            [](const Block& a, const Block& b) { return a.id < b.id; });
}

}  // namespace vramtrace::record
