#include "tracker/shim/folds/recogniser.h"

#include <algorithm>

namespace vramtrace::folds {
namespace {

// Each new parameter is compared with every candidate.
constexpr size_t kMostCandidates = 512;
// Their deaths are not seen, so the table is emptied at a size beyond any one model's.
constexpr size_t kMostParameters = 1 << 18;

}  // namespace

bool Recogniser::WasUsed(const Candidate& candidate) const {
  if (newest_trained_ == 0) {
    // A small module that is made for each request does not stand for the model that serves them,
    // so it must have at least half as many parameters as were made before it.
    const uint64_t older = candidate.number - 1;
    return made_before_call_ > older && (candidate.began_fold || 2 * (made_ - older) >= older);
  }
  // A loss module that nobody froze has gradients beside the model's, and no optimizer.
  return (candidate.has_older_trained ? newest_updated_ : newest_trained_) >= candidate.number;
}

std::optional<Repetition> Recogniser::AddParameter(uintptr_t tensor, const CallPath& path,
                                                   const RecordingPoint& now) {
  std::optional<Repetition> repetition;
  for (Candidate& candidate : candidates_) {
    candidate.has_older_trained |= oldest_trained_ < candidate.number;
    if (!WasUsed(candidate)) continue;
    const std::optional<Loop> loop = FindLoop(candidate.path, path);
    // A constructor may try its layers out as it adds them.
    if (!loop || (newest_trained_ == 0 && loop->call && path.calls[*loop->call].is_in_module))
      continue;
    repetition = {candidate.point, candidate.path.text, *loop, !candidate.began_fold};
    break;
  }
  oldest_trained_ = UINT64_MAX;
  if (parameters_.size() >= kMostParameters) parameters_ = {};
  parameters_.Erase(tensor);
  parameters_.Insert(tensor, {++made_});

  if (repetition) candidates_.clear();
  const uint64_t key = path.Key();
  if (std::none_of(candidates_.begin(), candidates_.end(), [&](auto& c) { return c.key == key; })) {
    // The first and the latest call paths are those that a loop is likely to come back to.
    if (candidates_.size() == kMostCandidates)
      candidates_.erase(candidates_.begin() + kMostCandidates / 2);
    candidates_.push_back({made_, key, path, now, repetition.has_value()});
    wants_training_path_ = path.is_native();
  }
  return repetition;
}

void Recogniser::AddTrainingPath(const CallPath& path) {
  wants_training_path_ = false;
  for (Candidate& candidate : candidates_) {
    if (candidate.path.shared_with_training == 0)
      candidate.path.shared_with_training = SharedCalls(candidate.path, path);
  }
}

void Recogniser::AddGradient(uintptr_t tensor, uint32_t version) {
  Parameter* parameter = parameters_.Find(tensor);
  if (parameter == nullptr) return;
  newest_trained_ = std::max(newest_trained_, parameter->number);
  oldest_trained_ = std::min(oldest_trained_, parameter->number);
  if (parameter->version.value_or(version) != version)
    newest_updated_ = std::max(newest_updated_, parameter->number);
  parameter->version = version;
}

}  // namespace vramtrace::folds
