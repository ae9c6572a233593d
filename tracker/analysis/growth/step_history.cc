#include "tracker/analysis/growth/step_history.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>

#include "tracker/common/forecast/growth.h"

namespace vramtrace::analysis {
namespace {

// Two results side by side, as for a validation set and a test set, are no pile.
constexpr size_t kFewestGains = 3;
// With no log, only gains all through a run of so many steps tell a pile from a bounded buffer.
constexpr size_t kFewestStepsWithoutLog = 6;
// A block counts as an old item that was dropped if it lived a quarter as long as the oldest
// survivor has. A list that is emptied in each epoch may well be longer in the last.
constexpr uint64_t kAgePerDroppedLife = 4;

// Such a pile has no old block to show, so its count must have risen in this many steps.
constexpr uint64_t kFewestRises = 8;

}  // namespace

CallChain ChainOf(const format::Block& block, const NamedStacks& stacks) {
  return {block.device, FrameOf(stacks.RecordOf(block.stack))};
}

StepHistory::StepHistory(const format::Steps& steps)
    : boundaries_(steps.first_blocks), is_inferred_(steps.is_inferred) {
  std::vector<Mark>& marks = steps.is_forward ? model_calls_ : backward_passes_;
  for (const uint64_t first_block : steps.first_blocks)
    marks.push_back({first_block, marks.size() * std::max<uint64_t>(steps.stride, 1)});
}

StepHistory::StepHistory(const format::Steps& steps, const format::History& log)
    : StepHistory(steps) {
  has_log_ = true;
  end_block_ = log.state().end_block();
  for (const auto& [id, lives] : log.lives_by_stack()) {
    const format::Stack* stack = log.state().FindStack(id);
    if (stack == nullptr) continue;
    for (const uint64_t life : lives) format::AddLife(life, lives_[FrameOf(*stack)]);
  }
  for (const auto& [frame, census] : log.census_by_frame()) {
    const uint64_t stretch = log.steps().size() - census.first_step;
    if (census.rises >= kFewestRises && 4 * (log.steps().size() - census.last_step) <= stretch)
      censuses_[frame] = census;
  }
  // A loop's passes count only in a program that never ran a model.
  std::vector<format::Step> logged_steps = log.steps();
  if (logged_steps.empty()) return;
  const bool has_model = (steps.count != 0 && !steps.is_inferred) ||
                         !std::ranges::all_of(logged_steps, &format::Step::is_inferred);
  if (has_model) std::erase_if(logged_steps, std::mem_fn(&format::Step::is_inferred));
  if (has_model && is_inferred_) {
    boundaries_.clear();
    backward_passes_.clear();
  }
  is_inferred_ = !has_model;
  if (logged_steps.empty()) return;
  const uint64_t logged = logged_steps.front().first_block;
  std::erase_if(boundaries_, [&](uint64_t block) { return block >= logged; });
  for (std::vector<Mark>* marks : {&backward_passes_, &model_calls_})
    std::erase_if(*marks, [&](const Mark& mark) { return mark.first_block >= logged; });
  for (const format::Step& step : logged_steps) {
    std::vector<Mark>& marks = step.is_forward ? model_calls_ : backward_passes_;
    marks.push_back({step.first_block, marks.empty() ? 0 : marks.back().number + 1});
    boundaries_.push_back(step.first_block);
  }
}

bool StepHistory::HasDroppedOldItems(const std::vector<Survivor>& blocks, const NamedStacks& stacks,
                                     uint64_t period) const {
  const uint64_t oldest =
      std::ranges::min(blocks, {}, [](const Survivor& one) { return one.block->id; }).block->id;
  // A variable keeps a temporary until the next step replaces it, so that lives a step and a bit.
  const uint64_t least = std::max((end_block_ - oldest) / kAgePerDroppedLife, 2 * period);
  uint64_t bytes = 0;
  for (const Survivor& survivor : blocks) {
    const auto lives = lives_.find(FrameOf(stacks.RecordOf(survivor.block->stack)));
    if (lives != lives_.end() && lives->second.back() >= least) bytes += survivor.block->size;
  }
  return bytes > BytesOf(blocks) / 2;
}

bool StepHistory::IsRenewed(const format::Block& block, const NamedStacks& stacks) const {
  const auto census = censuses_.find(FrameOf(stacks.RecordOf(block.stack)));
  // Most that were ever made are gone, which in an ordinary pile they are not.
  return !is_inferred_ && census != censuses_.end() &&
         census->second.made >=
             census->second.most * census->second.rises / 4 + census->second.most;
}

std::optional<StepGrowth> StepHistory::GrowthOfRenewed(const std::vector<Survivor>& blocks,
                                                       const NamedStacks& stacks) const {
  if (blocks.empty() ||
      !std::ranges::all_of(blocks, [&](auto& one) { return IsRenewed(*one.block, stacks); }))
    return std::nullopt;
  const format::Census& census =
      censuses_.at(FrameOf(stacks.RecordOf(blocks.front().block->stack)));
  if (2 * blocks.size() < census.most) return std::nullopt;
  const bool is_by_model_call = backward_passes_.size() < kFewestGains;
  const std::vector<Mark>& marks = is_by_model_call ? model_calls_ : backward_passes_;
  const auto first = std::ranges::upper_bound(marks, census.first_block, {}, &Mark::first_block);
  const uint64_t steps = marks.end() - first + 1;
  return StepGrowth{std::max<int64_t>(BytesOf(blocks) / steps, 1), false, is_by_model_call};
}

// Any loop has passes, also one that builds the layers or updates them. So only what has gained
// from well before the end, and all the way up to it, is taken for a pile.
bool StepHistory::GainsToTheEnd(const std::vector<Survivor>& blocks) const {
  constexpr size_t kFewestGainingPasses = 5;
  constexpr size_t kPassesPerGainingStretch = 4;
  std::set<size_t> passes;
  for (const Survivor& survivor : blocks)
    passes.insert(std::ranges::upper_bound(boundaries_, survivor.block->id) - boundaries_.begin());
  if (passes.size() < kFewestGainingPasses) return false;
  const size_t stretch = boundaries_.size() + 1 - *passes.begin();
  std::set<size_t> thirds;
  for (const size_t pass : passes) thirds.insert((pass - *passes.begin()) * 3 / stretch);
  return thirds.size() == 3 && stretch * kPassesPerGainingStretch >= boundaries_.size();
}

std::optional<StepGrowth> StepHistory::GrowthOf(const std::vector<Survivor>& blocks,
                                                const NamedStacks& stacks) const {
  if (is_inferred_ && !GainsToTheEnd(blocks)) return std::nullopt;
  // By the number of marks that came before the block.
  std::map<size_t, uint64_t> gains;
  const std::vector<Mark>* marks = nullptr;
  for (const std::vector<Mark>* kind : {&backward_passes_, &model_calls_}) {
    if (gains.size() >= kFewestGains) break;
    marks = kind;
    gains.clear();
    for (const Survivor& survivor : blocks) {
      const auto next =
          std::ranges::upper_bound(*marks, survivor.block->id, {}, &Mark::first_block);
      gains[next - marks->begin()] += survivor.block->size;
    }
  }
  if (gains.size() < kFewestGains) return GrowthOfRenewed(blocks, stacks);
  // What came before the first step may be the model, so it sets no rate. The last step may be
  // unfinished.
  const size_t first = gains.begin()->first;
  const size_t last = std::prev(gains.end(), gains.size() > kFewestGains ? 2 : 1)->first;
  const size_t begin = has_log_ ? first : std::min<size_t>(first, 1);
  const size_t end = has_log_ ? last : std::max(last, marks->size() - 1);
  std::vector<uint64_t> levels(end - begin + 1);
  for (uint64_t level = 0, i = 0; i < levels.size(); ++i) {
    for (; !gains.empty() && gains.begin()->first <= begin + i; gains.erase(gains.begin()))
      level += gains.begin()->second;
    levels[i] = level;
  }
  const forecast::Growth growth = MeasureGrowth(levels, forecast::FirstPeriod::kIsAGain);
  const Mark& from = (*marks)[begin];
  const Mark& to = (*marks)[end - 1];
  const uint64_t steps = std::max<uint64_t>(to.number - from.number, 1);
  const uint64_t stretches = std::max<uint64_t>(end - 1 - begin, 1);
  const bool is_pile =
      has_log_ ? !HasDroppedOldItems(blocks, stacks, (to.first_block - from.first_block) / steps)
               : growth.is_sustained && marks->size() >= kFewestStepsWithoutLog;
  if (!growth.piles_up || !is_pile) return std::nullopt;
  const auto mean =
      static_cast<int64_t>(static_cast<double>(growth.mean) * static_cast<double>(stretches) /
                           static_cast<double>(steps));
  return StepGrowth{std::max<int64_t>(mean, 1), growth.is_in_every_period, marks == &model_calls_};
}

}  // namespace vramtrace::analysis
