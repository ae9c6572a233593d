#include "tracker/analysis/oom/previous_pass.h"

#include <algorithm>

#include "tracker/analysis/advice/roles.h"
#include "tracker/common/base/whose_code.h"

namespace vramtrace::analysis {
namespace {

bool BuildsModel(HeapModel& state, uint32_t stack) {
  const std::vector<SourceFrame>& frames = state.stacks.FramesOf(stack);
  return std::any_of(frames.begin(), frames.end(), [](const SourceFrame& frame) {
    return advice::RoleOfFrame(frame.function, frame.file) == format::Role::kWeight;
  });
}

}  // namespace

absl::flat_hash_set<uint64_t> BlocksOfPreviousPass(HeapModel& state, const format::Oom& oom) {
  const format::Steps& steps = state.snapshot.info.steps;
  if (steps.first_blocks.empty() || !state.stacks.Has(oom.stack)) return {};
  // The interpreter's own native calls change as it warms up.
  const auto place = [&](uint32_t id) {
    const format::Stack& stack = state.stacks.RecordOf(id);
    return stack.python != 0 ? stack.python : stack.native;
  };
  absl::flat_hash_set<uint64_t> ids;
  for (const format::Block& block : state.snapshot.blocks) {
    if (block.is_segment || place(block.stack) != place(oom.stack)) continue;
    if (block.id < steps.first_blocks.front()) {
      ids.insert(block.id);
    } else if (block.id < steps.first_blocks.back()) {
      return {};  // The place is a part of each step.
    }
  }
  if (ids.empty()) return ids;
  if (!BuildsModel(state, oom.stack)) return steps.count > 2 ? ids : decltype(ids)();
  const uint64_t first = *std::min_element(ids.begin(), ids.end());
  for (const format::Block& block : state.snapshot.blocks) {
    if (block.id >= steps.first_blocks.back() && BuildsModel(state, block.stack)) break;
    if (block.id >= first) ids.insert(block.id);
  }
  return ids;
}

}  // namespace vramtrace::analysis
