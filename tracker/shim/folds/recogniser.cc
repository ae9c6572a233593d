#include "tracker/shim/folds/recogniser.h"

#include <algorithm>

namespace vramtrace::folds {
namespace {

constexpr size_t kMostCandidates = 512;
constexpr size_t kMostParameters = 1 << 18;  // Their deaths are not seen.

}  // namespace

bool Recogniser::WasUsed(const Candidate& candidate) const {
  if (newest_learner_ == 0) {
    // A small module that is made for each request does not stand for the model that serves them.
    const uint64_t older = candidate.number - 1;
    return made_before_call_ > older && (candidate.began_fold || 2 * (made_ - older) >= older);
  }
  // A loss module that nobody froze has gradients beside the model's, and no optimizer.
  return (candidate.has_older_learner ? newest_updated_ : newest_learner_) >= candidate.number;
}

std::optional<Repetition> Recogniser::AddParameter(uintptr_t tensor, const Place& place,
                                                   const Moment& now) {
  std::optional<Repetition> repetition;
  for (Candidate& candidate : candidates_) {
    candidate.has_older_learner |= oldest_learner_ < candidate.number;
    if (!WasUsed(candidate)) continue;
    const std::optional<Loop> loop = FindLoop(candidate.place, place);
    // A constructor may try its layers out as it adds them.
    if (!loop || (newest_learner_ == 0 && loop->call && place.calls[*loop->call].is_in_module))
      continue;
    repetition = {candidate.moment, candidate.place.text, *loop, !candidate.began_fold};
    break;
  }
  oldest_learner_ = UINT64_MAX;
  if (parameters_.size() >= kMostParameters) parameters_ = {};
  parameters_.Erase(tensor);
  parameters_.Insert(tensor, {++made_});

  if (repetition) candidates_.clear();
  const uint64_t key = place.Key();
  if (std::none_of(candidates_.begin(), candidates_.end(), [&](auto& c) { return c.key == key; })) {
    // The first and the latest places are those that a loop is likely to come back to.
    if (candidates_.size() == kMostCandidates)
      candidates_.erase(candidates_.begin() + kMostCandidates / 2);
    candidates_.push_back({made_, key, place, now, repetition.has_value()});
    wants_training_place_ = !place.calls.empty() && place.calls.front().flow == nullptr;
  }
  return repetition;
}

void Recogniser::AddTrainingPlace(const Place& place) {
  wants_training_place_ = false;
  for (Candidate& candidate : candidates_) {
    if (candidate.place.shared_with_training == 0)
      candidate.place.shared_with_training = SharedCalls(candidate.place, place);
  }
}

void Recogniser::AddGradient(uintptr_t tensor, uint32_t version) {
  Parameter* parameter = parameters_.Find(tensor);
  if (parameter == nullptr) return;
  newest_learner_ = std::max(newest_learner_, parameter->number);
  oldest_learner_ = std::min(oldest_learner_, parameter->number);
  if (parameter->version.value_or(version) != version)
    newest_updated_ = std::max(newest_updated_, parameter->number);
  parameter->version = version;
}

}  // namespace vramtrace::folds
