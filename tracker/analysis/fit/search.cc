#include "tracker/analysis/fit/search.h"

#include <algorithm>
#include <cmath>

#include "tracker/common/format/pages.h"

namespace vramtrace::analysis {
namespace {

// Small enough for most cards, and large enough for batch normalisation and for a few heads.
constexpr uint64_t kFirstNumber = 8;
// Padding may hide the growth between two small numbers, so one jump is tried before giving up.
constexpr uint64_t kJumpWhenFlat = 16;
constexpr int kMostFlatTrials = 2;
// A prediction is not trusted beyond this many times the largest run.
constexpr uint64_t kLongestReach = 3;
// Another run is not worth a gain of 2%.
constexpr uint64_t kNumberPerNegligibleGain = 50;
// The context's size varies a little from run to run.
constexpr uint64_t kBudgetPerMargin = 400;

bool IsNegligibleGain(uint64_t from, uint64_t to) {
  return to <= from + from / kNumberPerNegligibleGain;
}

}  // namespace

uint64_t FitSearch::Least() const { return format::RoundUp(range_.least, range_.multiple_of); }

uint64_t FitSearch::Budget() const { return budget_ != 0 ? budget_ : Best().room; }

void FitSearch::Add(Trial trial) {
  trials_.push_back(std::move(trial));
  Trial& added = trials_.back();
  added.is_idle =
      added.fits && !added.coverage.is_training && !fitting_.empty() && Best().coverage.is_training;
  if (!added.fits || added.is_idle) {
    smallest_failure_ = added.number;
    added.workload = {};
    return;
  }
  fitting_.push_back(trials_.size() - 1);
  if (fitting_.size() < 2) return;
  // Between two runs that are close, noise would pass for growth. So one further back is taken.
  auto earlier = fitting_.end() - 2;
  while (earlier != fitting_.begin() && trials_[*earlier].number > added.number / 4 * 3) --earlier;
  scaling_.emplace(trials_[*earlier].workload, trials_[*earlier].number, added.workload,
                   added.number);
  flat_trials_ = scaling_->grows() ? 0 : flat_trials_ + 1;
}

uint64_t FitSearch::Predict(uint64_t budget) {
  const Trial& best = Best();
  if (best.checked.check) budget -= budget / kBudgetPerMargin;
  // What is live only rises with the number, and gives a bound.
  uint64_t low = best.number;
  uint64_t high = range_.most + 1;
  while (high - low > 1) {
    const uint64_t middle = std::min(low + (high - low) / 2, low * 4);
    (FindLivePeak(scaling_->At(middle)).bytes + best.overhead <= budget ? low : high) = middle;
  }
  // Fragmentation does not, so each number below that bound is tried in turn.
  constexpr uint64_t kNumberPerStep = 400;
  for (uint64_t number = RoundDown(low); number > best.number;
       number = RoundDown(number - 1 - number / kNumberPerStep)) {
    if (Replay(scaling_->At(number), best.checked.settings, best.overhead, budget).fits)
      return number;
  }
  return best.number;
}

// A near miss is met by backing off a little, and any other failure by bisection.
uint64_t FitSearch::NextBelow(uint64_t failure, uint64_t prediction) const {
  constexpr uint64_t kNumberPerRetreat = 40;
  constexpr uint64_t kNumberPerNearMiss = 10;
  const uint64_t best = Best().number;
  const uint64_t retreat = RoundDown(failure - std::max<uint64_t>(failure / kNumberPerRetreat, 1));
  if (prediction <= retreat) return prediction;
  const size_t failures = trials_.size() - fitting_.size();
  if (failures == 1 && prediction <= failure + failure / kNumberPerNearMiss) return retreat;
  const auto middle =
      static_cast<uint64_t>(std::sqrt(static_cast<double>(best) * static_cast<double>(failure)));
  return std::min(std::max(RoundDown(middle), best + range_.multiple_of), retreat);
}

std::optional<uint64_t> FitSearch::Next() {
  const uint64_t most = RoundDown(range_.most);
  if (trials_.empty())
    return std::clamp(format::RoundUp(kFirstNumber, range_.multiple_of), Least(), most);
  if (fitting_.empty()) {
    if (*smallest_failure_ <= Least()) return std::nullopt;
    return std::max(RoundDown(*smallest_failure_ / 4), Least());
  }
  if (flat_trials_ == kMostFlatTrials) return std::nullopt;
  const uint64_t best = Best().number;
  uint64_t next = best * (flat_trials_ != 0 ? kJumpWhenFlat : 2);
  if (scaling_ && flat_trials_ == 0) {
    next = Predict(std::min(Budget(), Best().room));
    if (next > kLongestReach * best) {
      next = next == most ? most : RoundDown(next / 2);
    } else if (IsBeyondMachine() && Predict(Budget()) > next) {
      return std::nullopt;  // No run here could confirm it.
    }
  }
  next = std::min(next, most);
  if (smallest_failure_) next = NextBelow(*smallest_failure_, next);
  return IsNegligibleGain(best, next) && (next != most || next == best) ? std::nullopt
                                                                        : std::optional(next);
}

FitAnswer FitSearch::Answer() {
  FitAnswer answer{.budget = budget_, .smallest_failure = smallest_failure_};
  if (fitting_.empty()) return answer;
  answer.basis = &Best();
  answer.budget = Budget();
  answer.largest = Best().number;
  answer.kind = FitAnswer::kConfirmed;
  const uint64_t most = RoundDown(range_.most);
  answer.is_last_to_train = std::ranges::any_of(
      trials_, [&](const Trial& one) { return one.is_idle && one.number == smallest_failure_; });
  if (flat_trials_ != 0 && !smallest_failure_ &&
      (flat_trials_ == kMostFlatTrials || fitting_.size() == 2)) {
    answer.kind = FitAnswer::kFlat;
  } else if (IsBeyondMachine() && answer.largest < most && !answer.is_last_to_train) {
    const bool can_predict = scaling_ && scaling_->grows() && Best().checked.is_faithful();
    if (can_predict) answer.largest = Predict(Budget());
    answer.smallest_failure.reset();  // It was for want of this machine's room.
    answer.kind = !can_predict                     ? FitAnswer::kUnpredictable
                  : answer.largest > Best().number ? FitAnswer::kPredicted
                                                   : FitAnswer::kConfirmed;
  }
  answer.is_at_most = answer.largest == most;
  return answer;
}

}  // namespace vramtrace::analysis
