#include "tracker/shim/recorder/crowds.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <vector>

namespace vramtrace::recorder {
namespace {

using format::Block;

// How many old tensors one stack must have made for them to be merged. No model has so many.
constexpr uint32_t kSmallestCrowd = 4096;

// The member with the lowest address stands for all, so a crowd fits in its segment.
struct Merged {
  Block first;
  uint64_t bytes = 0;
  uint64_t count = 0;
};

}  // namespace

void ExportBlocks(const BlockTable& table, uint64_t first_block, format::Snapshot& snapshot) {
  const auto is_old = [&](const Block& block) {
    return block.id < first_block && block.kind == format::BlockKind::kTensor;
  };
  std::vector<uint32_t> old_by_stack;
  table.ForEachBlock([&](const Block& block) {
    if (!is_old(block)) return;
    if (block.stack >= old_by_stack.size()) old_by_stack.resize(block.stack + 1);
    ++old_by_stack[block.stack];
  });

  std::map<std::tuple<uint32_t, format::Device, const Block*>, Merged> crowds;
  table.ForEachBlock([&](const Block& block) {
    if (!is_old(block) || old_by_stack[block.stack] < kSmallestCrowd)
      return snapshot.blocks.push_back(block);
    const Block* segment = block.device >= 0 ? table.DriverBlockAround(block.address) : nullptr;
    if (block.device >= 0 && segment != table.DriverBlockAround(block.address + block.size - 1))
      return snapshot.blocks.push_back(block);
    Merged& crowd = crowds[{block.stack, block.device, segment}];
    if (crowd.count++ == 0 || block.address < crowd.first.address) crowd.first = block;
    crowd.bytes += block.size;
  });
  for (const auto& [key, crowd] : crowds) {
    snapshot.blocks.emplace_back(crowd.first).size = crowd.bytes;
    snapshot.crowds.push_back({crowd.first.id, crowd.bytes / crowd.count, crowd.first.size});
  }
  std::ranges::sort(snapshot.blocks, {}, &Block::id);
  std::ranges::sort(snapshot.crowds, {}, &format::Crowd::block);
}

}  // namespace vramtrace::recorder
